"""The layer that docs/topics/pytorch.md builds does what that page says."""

import pytest
import torch
from numpy.testing import assert_allclose

from tests.docs.pages import ROOT, STEPS


@pytest.fixture
def page():
    names = {}
    for step in STEPS[ROOT / "docs/topics/pytorch.md"]:
        exec(step.code, names)
    return names


def test_tokens_get_their_vectors_and_all_else_zeros(page):
    assert page["embedding"](page["batch"]).tolist() == [
        [[0, 0], [1, 0], [0, 2]],
        [[-1, 0], [0, 0], [0, 0]],
    ]
    assert page["tuned"] == page["vectors"]


def test_a_bag_gives_the_means_of_embed(page):
    bag = torch.nn.EmbeddingBag.from_pretrained(page["weights"], padding_idx=0)
    assert_allclose(bag(page["batch"]), page["vectors"].embed(page["tokens"]))


def test_training_changes_neither_the_padding_nor_the_vectors(page):
    embedding = page["embedding"]
    embedding(page["batch"]).sum().backward()
    torch.optim.SGD(embedding.parameters(), lr=1).step()
    assert embedding.weight[:2].tolist() == [[0, 0], [0, -1]]
    assert page["vectors"]["good"].tolist() == [1, 0]
