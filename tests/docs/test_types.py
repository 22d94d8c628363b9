"""mypy and pyright accept the code of the manual and of the docstrings, and find a user's slips."""

import doctest
import inspect
import json
import re
import subprocess
import sys

import pytest

from tests.docs.pages import ROOT, STEPS
from tests.docs.test_docstrings import MEMBERS, OBJECTS

SLIPS = """import fastvec as fv
fv.Word2Vec(dims=3)
fv.PCA(2, whiten="yes")
fv.Vectors.load("vectors.fv").most_similar("cat", k="3")
fv.GloVe().fit("corpus.txt").vectors_.dim.upper()
fv.Word3Vec()
"""
OPTIONS = {
    "mypy": [
        "--config-file=",
        "--allow-redefinition",
        "--ignore-missing-imports",
        "--follow-imports=silent",
    ],
    "pyright": ["--level=error", f"--pythonpath={sys.executable}", "--project"],
}
# pyright would otherwise guess types for scikit-learn and Dask, which declare none.
PYRIGHT_CONFIG = {"useLibraryCodeForTypes": False, "extraPaths": [str(ROOT)]}


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    """A folder with a module for each page, one for each docstring, and `slips.py`."""
    folder = tmp_path_factory.mktemp("programs")
    (folder / "pyrightconfig.json").write_text(json.dumps(PYRIGHT_CONFIG))
    (folder / "slips.py").write_text(SLIPS)
    for page, steps in STEPS.items():
        code = "".join(step.code for step in steps if step.language == "python")
        name = re.sub(r"\W", "_", str(page.relative_to(ROOT).with_suffix("")))
        (folder / f"page_{name}.py").write_text(code, "utf-8")
    for name, value in (OBJECTS | MEMBERS).items():
        if examples := doctest.DocTestParser().get_examples(inspect.getdoc(value)):
            code = "".join(example.source for example in examples if not example.exc_msg)
            (folder / f"help_{name.replace('.', '_')}.py").write_text(code, "utf-8")
    return folder


@pytest.mark.parametrize("checker", OPTIONS)
def test_a_checker_finds_the_slips_and_nothing_else(checker, programs):
    pytest.importorskip(checker)
    command = [sys.executable, "-m", checker, *OPTIONS[checker], programs]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    errors = set(re.findall(r"(\w+)\.pyi?:(\d+).* error:", done.stdout))
    assert errors == {("slips", str(line)) for line in range(2, 7)}, done.stdout + done.stderr
