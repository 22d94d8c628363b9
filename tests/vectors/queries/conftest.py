import numpy as np
import pytest

import fastvec as fv
from tests.helpers import topic_lines


@pytest.fixture(scope="session")
def fasttext_model():
    from gensim.models import FastText

    return FastText(topic_lines(300), vector_size=17, bucket=500, epochs=20, sample=0, workers=1)


@pytest.fixture(params=["float32", "float16", "integers", "subwords"])
def both(request, vectors):
    """Each kind of vectors, the same in gensim, and 12 keys. With subwords, two are unseen."""
    if request.param == "subwords":
        theirs = request.getfixturevalue("fasttext_model").wv
        return fv.Vectors.from_gensim(theirs), theirs, ["t1w", "t2w33x", *theirs.index_to_key[:10]]
    if request.param == "integers":  # gensim would take a small integer for a row.
        vectors = fv.Vectors(np.arange(300) * 7 + 1000, vectors.matrix)
    elif request.param == "float16":
        vectors = vectors.astype("float16")
    return vectors, vectors.to_gensim(), vectors.keys()[5:17]
