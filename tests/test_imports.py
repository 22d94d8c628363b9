"""A short process spends most of its time on imports, so each light path has a budget of them."""

import sys
from pathlib import Path

import pytest

from tests.helpers import run_python
from tests.labelled import LABELS, TEXTS, classifier

STATIC_MODEL = Path(__file__).parent / "stored/static-models/wordpiece.fv"
# Each of these takes over a millisecond to import, and only rarer paths need it.
SLOW_STANDARD_MODULES = {
    *("asyncio", "bz2", "concurrent", "difflib", "gzip", "http", "logging", "lzma"),
    *("multiprocessing", "shutil", "subprocess", "tarfile", "tempfile", "zipfile"),
}


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch, vectors):
    monkeypatch.chdir(tmp_path)
    vectors.save("v.fv")
    vectors.save("v.bin")
    Path("text.txt").write_text("the cat sat on the mat\n" * 50)
    Path("questions.txt").write_text(": all\nw1 w2 w3 w4\n")


def assert_imports_little(code, max_own_modules, libraries=()):
    """Run code in a new process, and check the modules that it adds to those of NumPy."""
    printed = run_python(f"""
        import sys, numpy
        before = set(sys.modules)
        {code}
        print(*set(sys.modules) - before)
    """)
    modules = printed.splitlines()[-1].split()
    packages = {name.split(".")[0] for name in modules if "cython" not in name}
    assert packages - sys.stdlib_module_names <= {"fastvec", "numpy", *libraries}
    assert not packages & SLOW_STANDARD_MODULES
    assert sum(name.startswith("fastvec") for name in modules) <= max_own_modules


@pytest.mark.parametrize(
    ("command", "max_own_modules"),
    [
        ("similar v.fv w1", 100),
        ("search v.fv w1", 130),
        ("info v.bin", 105),
        ("convert v.bin v.txt", 110),
        ("evaluate v.bin questions.txt", 130),
        ("train text.txt -o new.fv", 180),
        ("-train text.txt -output new.bin", 180),
    ],
)
def test_a_command_imports_little(command, max_own_modules):
    code = f"from fastvec.cli import main; assert main({command.split()}) == 0"
    assert_imports_little(code, max_own_modules)


def test_a_first_query_imports_little():
    assert_imports_little("import fastvec; fastvec.load('v.fv').most_similar('w1')", 90)


@pytest.mark.parametrize("name", ["model.fv", "model.ftz"])
def test_a_classifiers_first_text_imports_little(name):
    classifier(buckets=100).fit(TEXTS, LABELS).compress("20kB").save(name)
    code = f"import fastvec; fastvec.TextClassifier.load({name!r}).top_k(['the cat'])"
    assert_imports_little(code, 100)


@pytest.mark.parametrize("command", ["classify", "fasttext"])
def test_predicting_from_the_command_line_imports_little(command):
    classifier().fit(TEXTS, LABELS).save("model.fv")
    arguments = [command, "predict", "model.fv", "text.txt"]
    assert_imports_little(f"from fastvec.cli import main; assert main({arguments}) == 0", 150)


def test_a_static_models_first_text_imports_little():
    pytest.importorskip("tokenizers")
    code = f"import fastvec; fastvec.load({str(STATIC_MODEL)!r}).embed('the cat')"
    assert_imports_little(code, 100)
    assert_imports_little(code.replace("cat", "café"), 100, ["tokenizers"])
