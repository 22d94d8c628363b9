"""Runs Stanford's `glove` program on a matrix of counts."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np

import fastvec as fv
from benchmarks.counting import RECORD
from fastvec.embed.cooccurrence.cooccurrence import Cooccurrence


def fit_stanford(programs: Path, counts: Cooccurrence, same: fv.GloVe, seed: int) -> np.ndarray:
    """Return each word's two rows, summed. Stanford's own counting gives the same counts."""
    entries = counts.matrix.tocoo()
    records = np.empty(entries.nnz, RECORD)
    records["word"], records["context"] = entries.row + 1, entries.col + 1
    records["count"] = entries.data
    flags = {
        "input-file": "pairs.bin",
        "vocab-file": "vocab.txt",
        "save-file": "vectors",
        "binary": 1,
        "vector-size": same.dim,
        "iter": same.epochs,
        "x-max": same.x_max,
        "alpha": same.alpha,
        "threads": 2 if entries.nnz > 1_000_000 else 1,
        "seed": seed + 1,  # 0 would take the time
    }
    command = [str(part) for name, value in flags.items() for part in (f"-{name}", value)]
    with tempfile.TemporaryDirectory() as folder:
        np.random.default_rng(seed).permutation(records).tofile(Path(folder, "pairs.bin"))
        Path(folder, "vocab.txt").write_text("".join(f"{key} 1\n" for key in counts.keys))
        subprocess.run(
            [programs.resolve() / "glove", *command], cwd=folder, capture_output=True, check=True
        )
        weights = np.fromfile(Path(folder, "vectors.bin")).reshape(2, -1, same.dim + 1)
    return weights.sum(axis=0)[:, :-1]
