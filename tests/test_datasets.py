import sys

import pytest

import fastvec as fv

SOURCE = '''"""A module's docstring belongs to no function."""

def undocumented(x):
    return x

def solve(
    a,
    b: int = 1,
) -> int:
    r"""Solve a
    system.

    Parameters
    ----------
    a, b : array
        The matrix.

    >>> solve(1)

    Examples
    --------
    This is left out.
    """

def _private():
    """This is private."""

class Bare:
    def method(self):
        """This is a method."""

class Model(Base):
    """Fit a model.

    The matrix.
    """
'''


@pytest.fixture
def package(tmp_path, monkeypatch):
    files = {
        "__init__.py": "raise SystemExit",
        "linalg/_inner/basic.py": SOURCE,
        "linalg/_later/other.py": '\ndef solve():\n    """This name is taken."""',
        "tests/test_it.py": '\ndef test_it():\n    """This is a test."""',
        "externals/other.py": '\ndef copied():\n    """This is a copy."""',
    }
    for name, text in files.items():
        path = tmp_path / "sample" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    monkeypatch.syspath_prepend(tmp_path)


@pytest.mark.usefixtures("package")
@pytest.mark.parametrize("name", ["sample", "sample.linalg"])
def test_each_public_definition_gives_its_prose_once(name):
    docs = fv.datasets.docstrings(name)
    assert docs.names == ["sample.linalg.solve", "sample.linalg.Model"]
    assert docs.texts == ["Solve a system.\nThe matrix.", "Fit a model."]
    assert docs.modules == ["sample.linalg"] * 2
    assert "sample" not in sys.modules


def test_the_default_is_scipy_and_scikit_learn():
    docs = fv.datasets.docstrings()
    assert "determinant" in docs.texts[docs.names.index("scipy.linalg.det")]
    assert "sklearn.cluster.KMeans" in docs.names
    assert len(set(docs.names)) == len(docs.texts) == len(docs.modules) > 1500
    assert len(repr(docs)) < 80


@pytest.mark.parametrize("name", ["", "no_such_package", "scipy.nothing", "os"])
def test_a_missing_package_is_named(name):
    with pytest.raises(ValueError, match=f"'{name}' is not an installed package"):
        fv.datasets.docstrings(name)


def test_a_list_of_names_is_refused():
    with pytest.raises(TypeError, match="a string of its own"):
        fv.datasets.docstrings(["scipy"])
