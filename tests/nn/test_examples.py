import re
import runpy
import sys
from pathlib import Path

import pytest

from tests.helpers import topic_lines

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    ("script", "options"),
    [
        ("autoencoder_denoising.py", ["-n", "300", "--epochs", "10"]),
        ("autoencoder_codes.py", ["--epochs", "20"]),
    ],
)
def test_examples_draw(script, options, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [script, *options, "-o", str(tmp_path / "picture.png")])
    runpy.run_path(str(ROOT / "examples" / script), run_name="__main__")
    errors = [float(line.split()[-1]) for line in capsys.readouterr().out.splitlines()]
    assert errors[-1] < 0.8 * max(errors)  # of the noise, or of PCA
    assert (tmp_path / "picture.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("page", ["autoencoders.md", "language-model.md"])
def test_the_manual_runs_as_written(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("corpus.txt").write_text("\n".join(map(" ".join, topic_lines(20))))
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    exec("\n".join(blocks), {})
    assert list(tmp_path.glob("*.fv"))
