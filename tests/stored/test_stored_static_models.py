"""Static sentence models that an earlier version saved. `answers.json` has model2vec's vectors."""

import json
from pathlib import Path

import numpy as np
import pytest

import fastvec as fv

pytest.importorskip("tokenizers")

STORED = Path(__file__).with_name("static-models")
ANSWERS = json.loads((STORED / "answers.json").read_text())


@pytest.mark.parametrize("name", ["wordpiece", "bpe", "unigram"])
def test_a_stored_model_embeds_as_its_owner_did(name):
    model = fv.load(STORED / f"{name}.fv", verify=True)
    np.testing.assert_allclose(model.embed(ANSWERS["texts"]), ANSWERS["vectors"][name], atol=1e-5)
