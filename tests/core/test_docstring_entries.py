import pytest

from fastvec.core.docstrings import fill_docstring


def test_an_entry_takes_the_indent_of_its_placeholder():
    @fill_docstring({"k": "\n    k : int\n        How many.\n"})
    def function(k):
        """Summary with {k} inside a line.

        {k}
        """

    summary, _, name, text, _ = function.__doc__.split("\n")
    indent = name.removesuffix("k : int")
    assert (summary, text) == ("Summary with {k} inside a line.", indent + "    How many.")


def test_an_unknown_entry_is_an_error():
    def function():
        """Summary.

        {nothing}
        """

    with pytest.raises(KeyError, match="nothing"):
        fill_docstring()(function)
