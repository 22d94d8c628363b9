"""`fastvec reduce` from start to exit, beside a script that does the same with its usual tools."""

import subprocess
import sys
from functools import partial

import numpy as np

from benchmarks.harness import Case, Figures, Setup, measure, timed

PCA = "from sklearn.decomposition import PCA; import sys; source, target = sys.argv[1:]; "
SCRIPTS = {
    ".npy": "import numpy as np; np.save(target, PCA(50).fit_transform(np.load(source)))",
    ".csv": (
        "import pandas as pd; table = pd.read_csv(source, index_col='label'); "
        "pd.DataFrame(PCA(50).fit_transform(table), table.index).to_csv(target)"
    ),
}


def run(*command: str) -> Figures:
    with timed(children=True) as figures:
        subprocess.run([sys.executable, *command], check=True, stdout=subprocess.DEVNULL)
    return figures


def compare(setup: Setup, suffix: str, n: int) -> dict[str, Figures]:
    import pandas

    images = np.load(setup.data / "fashion.npz")
    source, target = (str(setup.scratch / f"{name}{suffix}") for name in ("source", "target"))
    if suffix == ".npy":
        np.save(source, images["x"][:n].astype(np.float32))
    else:
        pandas.DataFrame(images["x"][:n], images["y"][:n]).add_prefix("pixel").to_csv(
            source, index_label="label"
        )
    commands = {
        "NumPy, scikit-learn" if suffix == ".npy" else "pandas, scikit-learn": [
            *("-c", PCA + SCRIPTS[suffix], source, target)
        ],
        "fastvec": ["-m", "fastvec", "reduce", source, "-o", target, "-k", "50"],
    }
    threads = {"OPENBLAS_NUM_THREADS": str(setup.threads)}
    commands["fastvec"] += ["--n-jobs", str(setup.threads)]
    return {
        name: measure(run, *command, repeats=setup.repeats, environment=threads)
        for name, command in commands.items()
    }


CASES: dict[str, Case] = {
    f"{n:,} images, {suffix}": partial(compare, suffix=suffix, n=n)
    for suffix, n in [(".csv", 70_000), (".npy", 70_000), (".csv", 500)]
}
