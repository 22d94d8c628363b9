import runpy
import sys
from pathlib import Path

import pytest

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
