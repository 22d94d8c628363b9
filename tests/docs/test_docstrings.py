"""`help()` explains every parameter and fitted attribute, and its examples run as shown."""

import doctest
import inspect
import re

import pytest

import fastvec as fv
from tests.base.models import ESTIMATORS, fit, make

MAX_ANNOTATION_LENGTH = 80
# Methods that come from these packages are explained there.
FOREIGN_PACKAGES = {"builtins", "collections", "sklearn"}


def public_objects():
    """Yield the name and value of each public class and function, also within `fv.plot`."""
    for name in fv.__all__:
        value = getattr(fv, name)
        if inspect.ismodule(value):
            yield from ((f"{name}.{inner}", getattr(value, inner)) for inner in value.__all__)
        else:
            yield name, value


def public_members(cls):
    """Yield the name and value of each method and property that fastvec gives a class."""
    for name in dir(cls):
        owner = next(base for base in cls.__mro__ if name in vars(base))
        if name.startswith("_") or owner.__module__.split(".")[0] in FOREIGN_PACKAGES:
            continue
        is_generated = name.startswith("set_") and name.endswith("_request")  # by scikit-learn
        member = getattr(cls, name)
        is_described = inspect.isroutine(member) or isinstance(member, property)
        if is_described and not is_generated:
            yield name, member


OBJECTS = dict(public_objects())
MEMBERS = {
    f"{name}.{member_name}": member
    for name, value in OBJECTS.items()
    if inspect.isclass(value)
    for member_name, member in public_members(value)
}
CALLABLES = {name: value for name, value in (OBJECTS | MEMBERS).items() if callable(value)}


def section(documented, title):
    """Return the text under each name in one section of a docstring in NumPy's layout."""
    pattern = rf"^{title}\n-+\n(.*?)(?=^\w[\w ]*\n-+$|\Z)"
    found = re.search(pattern, inspect.getdoc(documented) or "", re.DOTALL | re.MULTILINE)
    entries = re.findall(r"^(\S.*?) :.*\n((?: .*(?:\n|\Z)|\n)*)", found[1] if found else "", re.M)
    return {name.strip(" *"): text.strip() for names, text in entries for name in names.split(",")}


def parameters(value):
    listed = inspect.signature(value).parameters.values()
    return [parameter for parameter in listed if parameter.name != "self"]


@pytest.mark.parametrize("name", OBJECTS | MEMBERS)
def test_it_begins_with_a_sentence(name):
    text = inspect.getdoc((OBJECTS | MEMBERS)[name]) or ""
    assert re.match(r'\S.{10,}[.?]"?$', text, re.MULTILINE)
    assert not re.search(r"^ *\{\w+\}$", text, re.MULTILINE), "a shared entry was not filled in"


@pytest.mark.parametrize("name", CALLABLES)
def test_each_parameter_is_explained(name):
    value = CALLABLES[name]
    # A result's class is made by fastvec alone, so its fields are attributes.
    explained = section(value, "Parameters") or section(value, "Attributes")
    expected = {parameter.name for parameter in parameters(value)}
    assert expected <= explained.keys()
    assert section(value, "Parameters").keys() <= expected
    assert all(explained.values())


@pytest.mark.parametrize("name", CALLABLES)
def test_the_signature_prints_short_types(name):
    signature = inspect.signature(CALLABLES[name])
    annotations = [parameter.annotation for parameter in signature.parameters.values()]
    for annotation in [*annotations, signature.return_annotation]:
        assert len(inspect.formatannotation(annotation)) <= MAX_ANNOTATION_LENGTH


@pytest.mark.parametrize("name", ESTIMATORS)
def test_each_fitted_attribute_is_explained(name):
    model = fit(make(name))
    fitted = {
        attribute
        for attribute in dir(model)
        if re.fullmatch(r"[a-zA-Z]\w*_", attribute) and hasattr(model, attribute)
    }
    assert fitted
    assert fitted <= section(type(model), "Attributes").keys()


@pytest.mark.parametrize("name", OBJECTS)
def test_it_has_an_example_that_shows_output(name):
    examples = doctest.DocTestParser().get_examples(inspect.getdoc(OBJECTS[name]))
    assert any(example.want for example in examples)


@pytest.mark.parametrize(
    "name", [name for name, value in (OBJECTS | MEMBERS).items() if ">>>" in (value.__doc__ or "")]
)
def test_its_examples_run_as_shown(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = inspect.getdoc((OBJECTS | MEMBERS)[name])
    test = doctest.DocTestParser().get_doctest(text, {}, name, filename=None, lineno=0)
    report = []
    results = doctest.DocTestRunner(verbose=False).run(test, out=report.append)
    assert not results.failed, "".join(report)
