import json
import shlex
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import fastvec as fv
from fastvec.cli import main
from fastvec.cli.reduce import MODELS

X = np.random.default_rng(0).random((60, 6))
LABELS = np.array(["x", "y", "z"])[X[:, :3].argmax(axis=1)]
FRAME = pd.DataFrame(X, columns=list("abcdef")).assign(kind=LABELS)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run `fastvec reduce` beside x.npy and x.csv; return what it prints, if it ends as told."""
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", X)
    FRAME.to_csv("x.csv", index=False)

    def run(command, status=0):
        try:
            found = main(["reduce", *shlex.split(command)])
        except SystemExit as stop:
            found = stop.code
        printed = "".join(capsys.readouterr())
        assert found == status, printed
        return printed

    return run


@pytest.mark.parametrize("name", MODELS)
def test_each_model_is_fitted_saved_and_applied(run, name):
    data = X.reshape(60, 2, 3) if name.endswith("-autoencoder") else X
    second = {"lda": LABELS, "cca": X[:, :3] ** 2}.get(name)
    np.save("data.npy", data)
    np.save("second.npy", X if second is None else second)
    model = getattr(fv, MODELS[name])(**{"n_clusters" if name == "kmeans" else "n_components": 2})
    options = {"random_state": 0, "epochs": 2, "perplexity": 5}
    options = {option: x for option, x in options.items() if option in model.get_params()}
    flags = " ".join(f"--{option.replace('_', '-')} {x}" for option, x in options.items())
    flags += {"lda": " --labels second.npy", "cca": " --view second.npy"}.get(name, "")
    run(f"data.npy -o fitted.npy --model {name} -k 2 --save-model m.fv {flags}")
    run("data.npy -o applied.npy --model m.fv --n-jobs 1 --quiet")

    wanted = model.set_params(**options).fit_transform(data, second)
    np.testing.assert_allclose(
        np.load("fitted.npy"), wanted[0] if name == "cca" else wanted, atol=1e-5
    )
    np.testing.assert_allclose(np.load("applied.npy"), model.transform(data), atol=1e-5)


def test_options_come_from_the_model(run):
    assert "--beta-loss" in run("--model nmf --help")
    run("x.npy --save-model m.fv -k 0.9 --whiten")
    assert (fv.load("m.fv").n_components, fv.load("m.fv").whiten) == (0.9, True)
    run("x.npy --save-model m.fv --model NMF -k 2 --alpha-w 1e-3 --init none --solver mu")
    assert fv.load("m.fv").get_params() == fv.NMF(2, alpha_W=1e-3, solver="mu").get_params()
    run("x.npy --save-model m.fv --model autoencoder --hidden 8,4 --epochs 1")
    assert tuple(fv.load("m.fv").hidden) == (8, 4)


def test_csv_keeps_its_header_and_labels(run):
    report = json.loads(run("x.csv -o out.csv.gz -k 2 --keep F --json"))
    assert (report["rows"], report["dim"], report["kept"]) == (60, 2, ["f", "kind"])
    out = pd.read_csv("out.csv.gz")
    assert list(out) == ["f", "kind", "pca0", "pca1"]
    pd.testing.assert_frame_equal(out[["f", "kind"]], FRAME[["f", "kind"]])
    np.testing.assert_allclose(out.iloc[:, 2:], fv.PCA(2).fit_transform(X[:, :5]), atol=1e-6)


def test_a_saved_model_finds_its_columns_by_name(run):
    run("x.csv -o first.tsv -k 2 --save-model m.fv")
    FRAME.iloc[:, ::-1].to_csv("reversed.csv", index=False)
    run("reversed.csv -o second.tsv --model m.fv")
    pd.testing.assert_frame_equal(*(pd.read_table(f"{name}.tsv") for name in ("first", "second")))
    FRAME.rename(columns={"a": "q"}).to_csv("renamed.csv", index=False)
    assert "lacks the model's column of numbers 'a'" in run("renamed.csv -o o.csv --model m.fv", 1)
    FRAME.assign(q=1).to_csv("wider.csv", index=False)
    assert "cannot place the column 'q'" in run("wider.csv -o o.csv --model m.fv", 1)


@pytest.mark.parametrize(
    "source", ["x.csv --labels kind", "x.npz --labels y", "x.npy --labels y.txt"]
)
def test_labels_come_from_a_column_an_array_or_a_file(run, source):
    np.savez("x.npz", images=X.reshape(60, 2, 3), y=LABELS)
    Path("y.txt").write_text("\r\n".join(["kind", *LABELS]))
    run(f"{source} --model lda -o out.npz")
    wanted = fv.LinearDiscriminantAnalysis().fit_transform(X, LABELS)
    np.testing.assert_allclose(np.load("out.npz")["x"], wanted, atol=1e-9)
    if "y.txt" not in source:
        np.testing.assert_array_equal(np.load("out.npz")[source.split()[-1]], LABELS)


def test_umap_takes_labels_and_its_saved_map_places_rows(run):
    run("x.csv --model umap --labels kind -k 3 --random-state 0 -o out.npy --save-model map.fv")
    wanted = fv.UMAP(n_components=3, random_state=0).fit_transform(X, LABELS)
    np.testing.assert_array_equal(np.load("out.npy"), wanted)
    run("x.csv --model map.fv -o again.npy")
    np.testing.assert_array_equal(np.load("again.npy"), wanted)


def test_cca_writes_both_views(run):
    np.savetxt("y.csv", X[:, :3] ** 2, delimiter=",")
    run("x.npy --model cca --view y.csv -o u.npy --view-output v.csv")
    wanted = fv.CCA().fit_transform(X, X[:, :3] ** 2)
    np.testing.assert_allclose(np.loadtxt("v.csv", delimiter=","), wanted[1], atol=1e-5)


def test_sparse_matrices_stay_sparse(run):
    scipy.sparse.save_npz("s.npz", scipy.sparse.coo_array(X * (X > 0.7)))
    for output in "out.npz", "out.npy":
        run(f"s.npz --model sparse-projection -k 3 --random-state 0 -o {output}")
    np.testing.assert_array_equal(scipy.sparse.load_npz("out.npz").toarray(), np.load("out.npy"))


def test_a_sparse_view_beside_a_dense_one(run):
    scipy.sparse.save_npz("s.npz", scipy.sparse.csr_array(X))
    run("s.npz --model cca --view x.npy -o out.npy")
    np.testing.assert_allclose(np.load("out.npy"), fv.CCA().fit_transform(X, X)[0])


def test_objects_beside_the_matrix_are_left_out(run):
    np.savez("x.npz", x=X, notes=[Unpickled()] * 60)
    assert "leaving out notes" in run("x.npz -o out.npz")
    assert list(np.load("out.npz")) == ["x"]
    assert not Path("unpickled").exists()


def test_vectors_keep_their_keys(run, vectors):
    vectors.save("v.fv")
    run("v.fv -k 3 -o small.fv")
    assert fv.load("small.fv") == vectors.reduce(fv.PCA(3))
    np.testing.assert_array_equal(fv.load("small.fv").counts, vectors.counts)
    run("v.fv -k 3 -o small.csv")
    run("small.csv -k 2 -o smaller.bin")
    assert fv.load("smaller.bin").keys() == vectors.keys()


class Unpickled:
    def __reduce__(self):
        return open, ("unpickled", "w")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("x.npy", "pass --output"),
        ("x.npy -o x.npy", "would be overwritten"),
        ("x.npy -o out.json", "cannot tell a format"),
        ("x.npy -o out.npy --model pcs", "one of autoencoder, cca"),
        ("x.npy -o out.npy --model v.fv", "not a reducer"),
        ("x.npy -o out.npy --model lda", "needs --labels"),
        ("x.npy -o out.npy --labels x.csv", "is for --model lda"),
        ("x.csv -o out.npy --model lda --labels sort", "neither a column"),
        ("x.csv -o out.npy --keep g", "no column 'g'"),
        ("x.npy -o out.npy --model cca --view v.fv", "60 rows, and v.fv has 300"),
        ("x.csv -o out.vec", "the column 'kind' repeats"),
        ("x.npy -o out.npz.gz", "an archive already"),
        ("nan.npy -o out.npy", "contains NaN.\n"),
        ("two.npz -o out.npy", "--array with one of its arrays: a, b"),
        ("objects.npy -o out.npy", "cannot read objects.npy"),
        ("objects.npz -o out.npy", "cannot read objects.npz"),
        ("cut.npz -o out.npy", "cannot read cut.npz"),
        ("outside.npz -o out.npy", "cannot read outside.npz"),
        ("plain.txt -o out.npy", "numbers in place of keys"),
    ],
)
def test_an_error_names_its_cause(run, vectors, command, message):
    vectors.save("v.fv")
    np.savez("two.npz", a=X, b=X)
    np.save("objects.npy", [[Unpickled()]])
    np.savez("objects.npz", [[Unpickled()]])
    Path("cut.npz").write_bytes(Path("two.npz").read_bytes()[:-99])
    np.savez("outside.npz", format="csr", shape=[1, 2], data=[1.0], indices=[9], indptr=[0, 1])
    np.savetxt("plain.txt", X * 1000, "%d")
    np.save("nan.npy", X * np.nan)
    assert message in run(command, 1)
    assert not [*Path().glob("out.*"), *Path().glob("unpickled")]


def test_another_models_option_is_wrong_usage(run):
    assert "see fastvec reduce --help" in run("x.npy -o out.npy --perplexity 5", 2)


@pytest.mark.parametrize("suffix", ["parquet", "feather", "jsonl"])
def test_other_tables_are_read_and_written(run, suffix):
    write, read = {
        "parquet": (pd.DataFrame.to_parquet, pd.read_parquet),
        "feather": (pd.DataFrame.to_feather, pd.read_feather),
        "jsonl": (
            partial(pd.DataFrame.to_json, orient="records", lines=True),
            partial(pd.read_json, lines=True),
        ),
    }[suffix]
    for frame in FRAME, pd.DataFrame({"embedding": list(X), "kind": LABELS}):
        write(frame, f"x.{suffix}")
        run(f"x.{suffix} -o out.{suffix} -k 2")
        out = read(f"out.{suffix}")
        assert list(out["kind"]) == list(LABELS)
        np.testing.assert_allclose(out[["pca0", "pca1"]], fv.PCA(2).fit_transform(X), atol=1e-6)


def test_a_header_of_years_is_never_reduced_as_data(run):
    years = FRAME[["kind", "a", "b", "c"]].set_axis(["country", 1952, 1957, 1962], axis=1)
    years.to_csv("years.csv", index=False, sep=":")
    assert "--header or --no-header" in run("years.csv -o out.npy --delimiter :", 1)
    run("years.csv -o out.npy --delimiter : --header")
    np.testing.assert_allclose(np.load("out.npy"), fv.PCA().fit_transform(X[:, :3]), atol=1e-9)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no columns of numbers"),
        ("a,b\n", "no columns of numbers"),
        ("name,a\nx,1\ny,2.5\nTotal,3.5\n", "total of the others"),
        (
            "a,b\n1,2\n3,\n",
            "line 3, column b, is empty, and needs a finite number such as 1.5; mend",
        ),
    ],
)
def test_a_wrong_table_is_explained(run, text, message):
    Path("bad.csv").write_text(text)
    assert message in run("bad.csv -o out.npy", 1)


def test_labels_in_another_encoding_pass_through(run):
    Path("old.csv").write_bytes(b"name,a,b\ncaf\xe9,1,2\ntea,3,5\n")
    run("old.csv -o out.csv -k 1")
    assert Path("out.csv").read_bytes().splitlines()[1].startswith(b"caf\xe9,")


@pytest.mark.parametrize("suffix", ["csv", "tsv", "parquet", "jsonl"])
def test_the_counts_of_saved_vectors_are_not_reduced(run, suffix):
    counts = np.arange(60, 0, -1) * 1000
    fv.Vectors([f"w{i}" for i in range(60)], X, counts).save(f"v.{suffix}")
    assert "60 × 6 to" in run(f"v.{suffix} -k 2 -o small.csv")
    assert np.array_equal(fv.load("small.csv").counts, counts)


@pytest.mark.parametrize(
    "index",
    [
        pd.Index(np.arange(60) ** 2, name="user"),
        pd.RangeIndex(1, 61, name="user"),
        pd.MultiIndex.from_product([range(6), range(2000, 2010)], names=["user", "year"]),
    ],
)
def test_pandas_index_in_parquet_is_kept_and_not_reduced(run, index):
    FRAME.set_index(index).to_parquet("x.parquet")
    assert "60 × 6 to" in run("x.parquet -k 2 -o small.csv")
    assert pd.read_csv("small.csv", index_col=list(index.names)).index.equals(index)
