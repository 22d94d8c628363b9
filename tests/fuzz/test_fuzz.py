import random
from contextlib import contextmanager

import pytest

import fastvec as fv
from fastvec.base.saving import KINDS
from tests.fuzz.__main__ import is_clear
from tests.fuzz.mutations import omissions
from tests.fuzz.targets import STORED, TARGETS, containers
from tests.helpers import run_python


@pytest.mark.parametrize("target", TARGETS)
def test_a_short_campaign_finds_nothing(target):
    n_cases = 600 if target in ("csv", "vector_tables") else 300  # Few damaged tables still open.
    code = f"""
        from tests.fuzz.__main__ import main
        main([{target!r}, "--cases", "{n_cases}"])
    """
    report = run_python(code)
    assert report.endswith(" 0 findings\n"), report
    assert int(report.split()[-4]) > 50  # many damaged files open, and so are used


def test_a_stored_model_without_any_one_value_works_or_is_refused(tmp_path):
    n_cases = n_calls_that_worked = 0
    for number, (data, use) in enumerate(containers(tmp_path)):
        for damaged in omissions(data):
            (path := tmp_path / f"case{number}").unlink(missing_ok=True)
            path.write_bytes(damaged)
            n_cases += 1
            with allowing_clear_errors():
                for call in use(path, random.Random(0)):
                    with allowing_clear_errors():
                        call()
                        n_calls_that_worked += 1
    assert n_cases > 1000
    assert n_calls_that_worked > 1000  # Many values are optional, so those files open and are used.


@contextmanager
def allowing_clear_errors():
    try:
        yield
    except Exception as error:
        if not is_clear(error):
            raise


def test_a_file_of_every_kind_is_stored():
    assert {fv.load(path)._kind for path in STORED.parent.glob("*/*.fv")} == set(KINDS)
