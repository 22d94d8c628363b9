"""Pictures of vectors. Each function returns a `Picture` to save or to show in a notebook."""

from fastvec.plot.changes import changes
from fastvec.plot.charts import analogies, bias, loss
from fastvec.plot.document_map import documents
from fastvec.plot.maps import points, words
from fastvec.plot.picture import Picture
from fastvec.plot.scene import Region

__all__ = [
    "Picture",
    "Region",
    "analogies",
    "bias",
    "changes",
    "documents",
    "loss",
    "points",
    "words",
]
