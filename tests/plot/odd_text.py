"""A picture of each kind, with keys that look like markup."""

import numpy as np

import fastvec as fv
from tests.helpers import topic_lines

ODD = ["</script>", "<b>", "$x$", "_a&amp;b", "<img src=x onerror=alert(1)>", "{plot_id}%{x}"]


def odd_pictures():
    vectors = fv.Vectors(ODD, np.random.default_rng(0).standard_normal((6, 5)))
    model = fv.Word2Vec(4).fit(topic_lines(100))
    return {
        "words": fv.plot.words(vectors),
        "labels": fv.plot.points(vectors.matrix[:, :2], ODD, title="$t$ <i>"),
        "analogies": fv.plot.analogies(vectors, [ODD[:2], ODD[2:4], ODD[4:]]),
        "bias": fv.plot.bias(
            vectors, fv.bias.neutralize(vectors, ODD, np.ones(5)), ODD, np.ones(5)
        ),
        "loss": fv.plot.loss(**dict.fromkeys(ODD, model)),
    }


KINDS = ["words", "labels", "analogies", "bias", "loss"]
