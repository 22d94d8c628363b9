"""No call changes the state of the process, or leaves a file open."""

from tests.helpers import run_python

CODE = """
    import csv, gc, gzip, logging, multiprocessing, os, pathlib, pickle, random, signal, sys
    import threading, warnings
    # Importing these is the program's own affair: some of them set variables and filters.
    import fsspec, matplotlib.figure, matplotlib.font_manager, numpy as np
    import scipy.stats, sklearn.metrics, sklearn.decomposition, tqdm
    from threadpoolctl import ThreadpoolController
    import fastvec as fv
    from fastvec.cli import main
    from tests.hard.calls import long_calls

    pools = ThreadpoolController()

    def open_files():
        paths = (os.path.realpath(f"/dev/fd/{number}") for number in os.listdir("/dev/fd"))
        # matplotlib keeps the fonts open that it has drawn with.
        return sorted(path for path in paths if os.path.exists(path) and "font" not in path)

    def state():
        return {
            "csv": csv.field_size_limit(),
            "files": open_files(),
            "warnings": (list(warnings.filters), warnings.showwarning, np.geterr()),
            "environment": (dict(os.environ), os.getcwd(), sys.stdout, sys.stderr),
            "gc": (gc.isenabled(), gc.get_threshold(), gc.get_freeze_count()),
            "signals": [signal.getsignal(number) for number in signal.valid_signals()],
            "matplotlib": dict(dict.items(matplotlib.rcParams)),
            "fonts": len(matplotlib.font_manager.fontManager.ttflist),
            "pyplot": "matplotlib.pyplot" in sys.modules,
            "random": (random.getstate(), pickle.dumps(np.random.get_state())),
            "blas": [pool["num_threads"] for pool in pools.info()],
            "threads": threading.active_count(),
            "start method": multiprocessing.get_start_method(allow_none=True),
            "logging": list(logging.root.handlers),
        }

    def refused(call):
        try:
            call()
        except ValueError:
            return
        raise AssertionError("it was not refused")

    os.chdir(os.environ["FOLDER"])
    pathlib.Path("long.csv").write_text("id,text\\n1," + "a b " * 50_000)
    pathlib.Path("bad.jsonl").write_text('{"text": "a b"}\\n{')
    pathlib.Path("good.jsonl.gz").write_bytes(gzip.compress(b'{"text": "a b"}'))
    pathlib.Path("x.csv").write_text("name,a,b\\n" + "x" * 200_000 + ",1,2\\ny,3,5\\nz,4,4\\n")
    calls = long_calls(pathlib.Path())
    points = fv.plot.points(np.eye(2), names=["a", "汉字"])
    calls |= {
        "csv": lambda: fv.Corpus("long.csv", field="text"),
        "jsonl": lambda: fv.Corpus("good.jsonl.gz", field="text"),
        "bad jsonl": lambda: refused(lambda: fv.Corpus("bad.jsonl", field="text")),
        "latin-1": lambda: fv.Corpus("corpus.txt", encoding="latin-1"),
        "function": lambda: fv.Corpus("corpus.txt", tokenizer=str.split, progress=True),
        "failed fit": lambda: refused(lambda: fv.NMF(2, random_state=0).fit(-np.eye(3))),
        "command": lambda: main(["reduce", "x.csv", "-o", "y.csv"]),
        "pictures": lambda: [points.save(f"map.{kind}") for kind in ("png", "svg", "pdf", "html")],
    }
    sys.unraisablehook = lambda error: print("unraisable", error.exc_value)
    warnings.simplefilter("error", ResourceWarning)
    before = state()
    for name, call in calls.items():
        call()
        changed = [part for part, value in state().items() if value != before[part]]
        assert not changed, (name, changed)
    gc.collect()
"""


def test_no_call_leaves_a_trace(tmp_path):
    assert "unraisable" not in run_python(CODE, FOLDER=str(tmp_path))
