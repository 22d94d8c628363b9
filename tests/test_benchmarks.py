"""The benchmarks take hours, so these tests check without running them that their names exist."""

import ast
import contextlib
import importlib
import inspect
import pkgutil
import re
import shutil
import subprocess
import typing
from pathlib import Path

import pytest

from benchmarks import harness, overview, tables
from benchmarks.__main__ import SUITES

ROOT = Path(__file__).parents[1]
PATHS = sorted(str(path.relative_to(ROOT)) for path in (ROOT / "benchmarks").rglob("*.py"))
OWN_PACKAGES = "fastvec", "benchmarks"
DOTTED_NAME = re.compile(r"(fastvec|benchmarks)(\.\w+)+")


class Instance(typing.NamedTuple):
    """Stands for an object of which only the class is known."""

    cls: type


def is_ours(value):
    name = value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", None)
    return isinstance(name, str) and name.partition(".")[0] in OWN_PACKAGES


def imported_names(tree):
    """Import what a module imports from this project, even in a function, and return it by name."""
    names = {}
    for node in ast.walk(tree):
        for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
            target = f"{node.module}.{alias.name}" if hasattr(node, "module") else alias.name
            if target.partition(".")[0] in OWN_PACKAGES:
                if (ROOT / f"{target.replace('.', '/')}.py").exists():
                    importlib.import_module(target)  # `resolve_name` would hide a missing peer.
                names[alias.asname or alias.name] = pkgutil.resolve_name(target)
    return names


def resolve(node, names):
    """Return what an expression stands for, or None if that is unknown. A missing name raises."""
    if isinstance(node, ast.Name):
        return names.get(node.id)
    if isinstance(node, ast.Call):
        return result_of(resolve(node.func, names))
    if not isinstance(node, ast.Attribute) or (owner := resolve(node.value, names)) is None:
        return None
    if not isinstance(owner, Instance):
        return getattr(owner, node.attr) if is_ours(owner) else None
    if not hasattr(owner.cls, node.attr):  # Then the class must declare or set the attribute.
        source = "".join(inspect.getsource(cls) for cls in owner.cls.__mro__ if is_ours(cls))
        if not re.search(rf"(self\.|^ +){node.attr}( =|:)", source, re.MULTILINE):
            raise AttributeError(f"{owner.cls.__name__} has no {node.attr}")
    member = inspect.getattr_static(owner.cls, node.attr, None)
    return member.__get__(owner) if inspect.isfunction(member) else None


def result_of(function):
    """Return an `Instance` for what a call gives, if that is known to be one of our classes."""
    if not is_ours(function):
        return None
    result = function
    if not inspect.isclass(function):
        result = getattr(function, "__annotations__", {}).get("return")
        if result == "Self" and isinstance(getattr(function, "__self__", None), Instance):
            return function.__self__
        if isinstance(result, str):
            result = getattr(function, "__globals__", {}).get(result)
    return Instance(result) if inspect.isclass(result) and is_ours(result) else None


def check_call(call, names):
    """Raise unless a call, or a `partial`, passes arguments that the function takes."""
    callee, arguments = call.func, call.args
    is_partial = isinstance(callee, ast.Name) and callee.id == "partial"
    if is_partial:
        callee, *arguments = arguments
    function = resolve(callee, names)
    if not (callable(function) and is_ours(function)):
        return
    positional = [node for node in arguments if not isinstance(node, ast.Starred)]
    keywords = {keyword.arg: None for keyword in call.keywords if keyword.arg}
    is_whole = not is_partial and len(positional) + len(keywords) == len(arguments + call.keywords)
    with contextlib.suppress(ValueError):  # A compiled class may have no signature.
        signature = inspect.signature(function)
        (signature.bind if is_whole else signature.bind_partial)(*positional, **keywords)


def find_faults(source):
    """Return a line for each name or call in the source that does not fit today's code."""
    tree = ast.parse(source)
    names = imported_names(tree)
    faults = set()
    for node in ast.walk(tree):
        try:
            resolve(node, names)
            if isinstance(node, ast.Call):
                check_call(node, names)
            if isinstance(node, ast.Constant) and DOTTED_NAME.fullmatch(str(node.value)):
                pkgutil.resolve_name(node.value)
        except (AttributeError, ImportError, TypeError) as error:
            faults.add(f"line {node.lineno}: {error}")
    return sorted(faults)


@pytest.mark.parametrize("path", PATHS)
def test_a_benchmark_imports_and_fits_the_code(path):
    try:
        importlib.import_module(path.removesuffix(".py").replace("/", "."))
        assert find_faults((ROOT / path).read_text(encoding="utf-8")) == []
    except ModuleNotFoundError as error:
        if error.name.partition(".")[0] in OWN_PACKAGES:
            raise
        pytest.skip(f"{error.name} is not installed")


@pytest.mark.parametrize(
    "line",
    [
        "fv.Word2vec()",
        "fv.Word2Vec(size=3)",
        "fv.PCA().fit()",
        "fv.PCA().fit(X).axes_",
        "fv.plot.points(X).dots()",
        "partial(fv.load, path, lazy=True)",
        "mock.patch('fastvec.embed.eigenwords.ITERATIONS', 3)",
        "timed('fastvec.reduce.pca_solver')",
    ],
)
def test_each_kind_of_fault_is_found(line):
    assert len(find_faults(f"import fastvec as fv\n{line}")) == 1


def test_a_table_names_the_commit_of_each_case():
    old, new = ({"code": {"commit": name, "date": "2027-01-02"}} for name in ("old", "new"))
    assert tables.provenance({"a": new}) == "*Recorded at commit `new` on 2027-01-02.*"
    assert tables.provenance({"a": old, "b": new, "c": new}) == (
        "*Recorded at commit `new` on 2027-01-02. "
        "Some cases are from other commits: `old` on 2027-01-02 (a).*"
    )


@pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")
def test_the_measured_commit_is_on_main_and_marks_later_changes(tmp_path):
    def git(command):
        identity = "-c user.name=a -c user.email=a@example.org -c commit.gpgsign=false"
        return subprocess.check_output(f"git {identity} {command}".split(), cwd=tmp_path, text=True)

    git("init -q -b main")
    git("commit -q --allow-empty -m first")
    first = git("rev-parse --short HEAD").strip()
    git("switch -q -c branch")
    git("commit -q --allow-empty -m second")
    assert harness.measured_commit(tmp_path) == first
    (tmp_path / "setup.py").write_text("changed")
    git("add setup.py")
    assert harness.measured_commit(tmp_path) == f"{first}+"


@pytest.mark.parametrize("suite", [suite for suite in SUITES if tables.read_results(suite)])
def test_the_manual_shows_each_suite_once_as_it_was_recorded(suite):
    manual = "".join(page.read_text("utf-8") for page in tables.DOCS.rglob("*.md"))
    shown = [found[0] for found in tables.MARKED.finditer(manual) if found[2] == suite]
    recorded = f"<!-- table {suite} -->\n{tables.table(suite)}<!-- end -->"
    assert shown == [recorded], "run `python -m benchmarks.overview`"


def test_the_readme_shows_the_recorded_speeds():
    readme = (ROOT / "README.md").read_text("utf-8")
    assert overview.headline_table() in readme, "run `python -m benchmarks.overview`"


def test_the_overview_takes_the_fastest_peer_and_keeps_losses(monkeypatch):
    cases = [
        {"slow peer": 8, "fast peer": 4, "fastvec": 2, "fastvec, cut short": 1},
        {"peer": 1, "fastvec": 4},
        {"`import numpy`": 1, "fastvec": 2},
        {"racing": 1, "seeded": 2},
    ]
    results = {
        number: {"contenders": {name: {"seconds": seconds} for name, seconds in case.items()}}
        for number, case in enumerate(cases)
    }
    monkeypatch.setattr(overview, "read_results", lambda suite: results)
    assert overview.speeds("word2vec") == [2, 0.25]
