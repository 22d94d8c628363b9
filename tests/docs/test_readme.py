"""The README's first example needs no file, and prints what the README shows."""

from tests.docs.pages import ROOT, STEPS, find_difference


def test_the_first_example_gives_its_output(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    step = next(step for step in STEPS[ROOT / "README.md"] if step.language == "python")
    exec(step.code, {})
    assert step.shown
    assert find_difference(step, capsys.readouterr().out) is None
