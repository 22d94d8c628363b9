import pytest

import fastvec as fv
from fastvec.loading import KINDS
from tests.fuzz.targets import STORED, TARGETS
from tests.helpers import run_python


@pytest.mark.parametrize("target", TARGETS)
def test_a_short_campaign_finds_nothing(target):
    code = f"""
        from tests.fuzz.__main__ import main
        main([{target!r}, "--cases", "300"])
    """
    report = run_python(code)
    assert report.endswith(" 0 findings\n"), report
    assert int(report.split()[-4]) > 50  # many damaged files open, and so are used


def test_a_file_of_every_kind_is_stored():
    assert {fv.load(path)._kind for path in STORED.glob("*.fv")} == set(KINDS)
