"""Writes the reference: a page for each public name, and one with the help of every command."""

import argparse
import inspect
import os
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

from sphinx.application import Sphinx
from sphinx.util.inspect import stringify_signature

import fastvec as fv
from fastvec.cli import _build_parser
from fastvec.cli.reduce import MODELS

FOLDER = "reference/generated"
HELP_COLUMNS = "80"
FOREIGN_PACKAGES = {"builtins", "collections", "sklearn"}


def heading(text: str, underline: str) -> str:
    return f"{text}\n{underline * len(text)}\n\n"


def name_page(name: str) -> str:
    """Return the page of a class, a function, or a module such as `fv.plot`."""
    value = getattr(fv, name)
    page = heading(name, "=")
    if not inspect.ismodule(value):
        return page + directive(name, value)
    page += f"{inspect.getdoc(value)}\n\n"
    # Functions come first, since the classes are only their results.
    members = sorted(value.__all__, key=lambda member: (member[0].isupper(), member))
    return page + "".join(directive(f"{name}.{m}", getattr(value, m)) for m in members)


def directive(name: str, value: object) -> str:
    """Return the autodoc directive that shows an object under its public name."""
    return f".. auto{'class' if inspect.isclass(value) else 'function'}:: fastvec::{name}\n\n"


def commands_page() -> str:
    page = heading("Commands", "=") + "This is what each command prints for ``--help``.\n\n"
    with mock.patch.dict(os.environ, COLUMNS=HELP_COLUMNS, NO_COLOR="1"):
        for parser in with_subcommands(_build_parser([])):
            page += heading(parser.prog, "-") + verbatim(parser.format_help())
            if parser.prog == "fastvec reduce":
                page += "".join(map(reducer_options, MODELS))
    return page


def reducer_options(model: str) -> str:
    """Return the part of the help of `fastvec reduce` that depends on `--model`."""
    _, parser = with_subcommands(_build_parser(["reduce", "--model", model]))
    options = parser.format_help().partition("\noptions of ")[2]
    return heading(f"``--model {model}``", "~") + verbatim(f"options of {options}")


def with_subcommands(parser: argparse.ArgumentParser) -> Iterator[argparse.ArgumentParser]:
    yield parser
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for subcommand in action.choices.values():
                yield from with_subcommands(subcommand)


def verbatim(text: str) -> str:
    return f"::\n\n{textwrap.indent(text, '   ')}\n"


def write_pages(app: Sphinx) -> None:
    """Write the pages that changed, and remove stale ones. Sphinx skips those that stay."""
    folder = Path(app.srcdir, FOLDER)
    folder.mkdir(exist_ok=True)
    pages = {folder / f"{name}.rst": name_page(name) for name in fv.__all__}
    pages[folder / "commands.rst"] = commands_page()
    for stale in set(folder.iterdir()) - pages.keys():
        stale.unlink()
    for path, text in pages.items():
        if not path.exists() or path.read_text("utf-8") != text:
            path.write_text(text, "utf-8")


def is_foreign(app: Sphinx, what: str, name: str, member: Any, *_: object) -> bool | None:
    """Skip the members that come from scikit-learn or from Python, which explain their own."""
    function = member.fget if isinstance(member, property) else member
    package = (getattr(function, "__module__", None) or "builtins").partition(".")[0]
    return True if package in FOREIGN_PACKAGES else None


def class_signature(
    app: Sphinx, what: str, name: str, value: Any, *_: object
) -> tuple[str, None] | None:
    """Give a class the signature that `help()` shows. Sphinx would prefer that of `__new__`."""
    if what != "class":
        return None
    signature = inspect.signature(value)
    return stringify_signature(signature, show_annotation=False, show_return_annotation=False), None


def setup(app: Sphinx) -> dict[str, bool]:
    app.connect("builder-inited", write_pages)
    app.connect("autodoc-skip-member", is_foreign)
    app.connect("autodoc-process-signature", class_signature)
    return {"parallel_read_safe": True}
