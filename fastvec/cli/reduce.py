"""`fastvec reduce`."""

import ast
import inspect
import time
from argparse import SUPPRESS, ArgumentParser, BooleanOptionalAction, Namespace
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import fastvec as fv
from fastvec.cli.common import Output, add_command, check_paths
from fastvec.core.formatting import printable
from fastvec.io.paths import exists

if TYPE_CHECKING:
    from fastvec.cli.matrices import Table

MODELS = {
    "pca": "PCA",
    "svd": "TruncatedSVD",
    "kernel-pca": "KernelPCA",
    "ica": "FastICA",
    "lda": "LinearDiscriminantAnalysis",
    "cca": "CCA",
    "nmf": "NMF",
    "gaussian-projection": "GaussianRandomProjection",
    "sparse-projection": "SparseRandomProjection",
    "fourier": "RandomFourierFeatures",
    "tsne": "TSNE",
    "sne": "SNE",
    "autoencoder": "Autoencoder",
    "conv-autoencoder": "ConvAutoencoder",
    "recurrent-autoencoder": "RecurrentAutoencoder",
}
NOT_OPTIONS = {"callback", "copy", "copy_X", "covariance_estimator", "n_jobs", "progress"}
PREFIX = "option:"


def register(commands: Any) -> None:
    parser = add_command(commands, reduce)
    parser.allow_abbrev = False
    parser.add_argument("input", help="a .npy, .npz, .csv or .tsv file, or one of vectors")
    parser.add_argument("-o", "--output", help="its suffix gives the format; - is CSV on stdout")
    parser.add_argument("--model", default="pca", help=f"{', '.join(MODELS)}, or a saved .fv file")
    parser.add_argument("--save-model", metavar="FILE", help="save the fitted model, as .fv")
    parser.add_argument("--labels", metavar="NAME", help="lda: a column, or a file with one a row")
    parser.add_argument("--view", metavar="FILE", help="cca: the second view")
    parser.add_argument("--view-output", metavar="FILE", help="cca: where to write its scores")
    parser.add_argument("--n-jobs", type=int, help="threads (default: every CPU)")
    parser.add_argument("--quiet", action="store_true", help="show no progress bar")
    reading = parser.add_argument_group("input")
    columns: dict[str, Any] = {"action": "append", "default": [], "metavar": "COLUMN"}
    reading.add_argument("--keep", **columns, help="CSV: carry it over unreduced; may be repeated")
    reading.add_argument("--header", action=BooleanOptionalAction, help="CSV (default: by content)")
    reading.add_argument("--array", metavar="NAME", help=".npz: the array to reduce")
    reading.add_argument("--dtype", choices=["float32", "float64"], help="to compute in")


def _class_name(model: str) -> str | None:
    return {**MODELS, **{name.lower(): name for name in MODELS.values()}}.get(model.lower())


def add_model_options(parser: ArgumentParser, words: list[str]) -> None:
    """Add the options of the model that `words` name, from its signature."""
    peek = type(parser)(parser.prog, add_help=False, allow_abbrev=False)
    peek.add_argument("--model", default="pca")
    if not (class_name := _class_name(peek.parse_known_args(words)[0].model)):
        return
    group = parser.add_argument_group(f"options of {class_name}", argument_default=SUPPRESS)
    for name, option in inspect.signature(getattr(fv, class_name)).parameters.items():
        if name not in NOT_OPTIONS:
            flags = ["-k"] * (name == "n_components") + ["--" + name.lower().replace("_", "-")]
            kind: dict[str, Any] = {"type": _literal, "metavar": "VALUE"}
            if isinstance(option.default, bool):
                kind = {"action": BooleanOptionalAction}
            group.add_argument(
                *flags, dest=PREFIX + name, help=f"default: {option.default}", **kind
            )


def _literal(text: str) -> Any:
    """Read 5, 0.9, none, false and 256,64 as Python does, and anything else as a word."""
    try:
        return ast.literal_eval(text.capitalize() if text.isalpha() else text)
    except (ValueError, SyntaxError):
        return text


def reduce(args: Namespace) -> Output:
    """Reduce the dimension of a matrix, a table or vectors.

    `--model NAME --help` lists that model's options.
    """
    from fastvec.cli import matrices

    start, outputs = time.perf_counter(), [args.output, args.view_output]
    if not (args.output or args.save_model):
        raise ValueError("pass --output, --save-model or both")
    is_saved = _class_name(args.model) is None
    inputs = [args.input, args.labels, args.view, args.model if is_saved else None]
    check_paths(inputs, [*outputs, args.save_model])
    for path in filter(None, outputs):
        matrices.check_suffix(path)
    model = _choose_model(args, is_saved)

    asked = [*args.keep, *filter(None, [args.labels])]
    table = matrices.read(args.input, asked, args.header, args.array, args.dtype)
    for name in args.keep:
        if table.column(name) is None:
            raise ValueError(f"{args.input} has no column {name!r} to keep")
    if args.output:
        matrices.check_keys(args.output, table)
    if is_saved:
        table = _in_fitted_order(table, model, args.input)
    view = args.view and matrices.read(args.view, args.keep, args.header, None, args.dtype)
    data, second = matrices.prepared(table, args.input, model, args.dtype), None
    if view:
        second = matrices.prepared(view, args.view, model, args.dtype)
    elif args.labels and not is_saved:
        second = matrices.labels_of(table, args.labels)
    if second is not None and second.shape[0] != data.shape[0]:
        raise ValueError(
            f"{args.input} has {data.shape[0]:,} rows, and {args.view or args.labels} has "
            f"{second.shape[0]:,}"
        )

    try:
        apply = model.transform if is_saved else model.fit_transform
        result = apply(data) if second is None else apply(data, second)
    except ValueError as error:  # scikit-learn goes on with advice for programmers
        raise ValueError(str(error).partition("\n")[0]) from None
    results = result if isinstance(result, tuple) else [result]
    for path, source, rows in zip(outputs, [table, view], results, strict=False):
        if path:
            matrices.write(path, _with_rows(source, model, rows, path))
    if args.save_model:
        _save_model(model, table.names, args.save_model)
    return _report(args, model, table, results[0].shape, time.perf_counter() - start)


def _choose_model(args: Namespace, is_saved: bool) -> Any:
    if not is_saved:
        given = vars(args).items()
        options = {name.removeprefix(PREFIX): x for name, x in given if name.startswith(PREFIX)}
        model = getattr(fv, str(_class_name(args.model)))(**options)
    elif "." not in args.model and not exists(args.model):
        raise ValueError(f"--model must be a file or one of {', '.join(MODELS)}; got {args.model}")
    else:
        model = fv.load(args.model)
    kind = type(model).__name__
    if kind not in MODELS.values():
        raise ValueError(f"{args.model} holds a {kind}, which is not a reducer")
    if args.n_jobs is not None:
        model.set_params(n_jobs=args.n_jobs)
    if args.quiet and "progress" in model.get_params():
        model.set_params(progress=False)
    model._check_options()

    for flag, owner in ("labels", "lda"), ("view", "cca"):
        if getattr(args, flag) and kind != MODELS[owner]:
            raise ValueError(f"--{flag} is for --model {owner}; --keep carries a column over")
        if not getattr(args, flag) and kind == MODELS[owner] and not is_saved:
            raise ValueError(f"--model {owner} needs --{flag}")
    if args.view_output and not args.view:
        raise ValueError("--view-output needs --view")
    return model


def _in_fitted_order(table: "Table", model: Any, path: str) -> "Table":
    """Match columns by name, if both the model and the table have names."""
    fitted = list(vars(model).pop("feature_names_in_", []))  # the model gets a plain array
    if not fitted or not table.names or fitted == table.names:
        return table
    places = {name.casefold(): i for i, name in enumerate(table.names)}
    if missing := [name for name in fitted if name.casefold() not in places]:
        raise ValueError(f"{path} lacks the model's column of numbers {missing[0]!r}")
    order = [places[name.casefold()] for name in fitted]
    if len(set(order)) != len(order) or len(order) != len(table.names):
        odd = next(name for i, name in enumerate(table.names) if order.count(i) != 1)
        raise ValueError(f"the model cannot place the column {odd!r} of {path}; pass it to --keep")
    return replace(table, values=table.values[:, order], names=fitted)


def _with_rows(table: "Table", model: Any, rows: Any, path: str) -> "Table":
    from fastvec.io.files import uncompressed_suffix

    has_header = table.names or any(not name.isdecimal() for name, _ in table.kept)
    names = list(model.get_feature_names_out()) if has_header else None
    vectors = None
    if (
        table.vectors and uncompressed_suffix(path) == ".fv"
    ):  # no other has room for more than the rows
        from fastvec.vectors.reduction import with_reduced_rows

        vectors = with_reduced_rows(table.vectors, model, rows)
    return replace(table, values=rows, names=names, vectors=vectors)


def _save_model(model: Any, names: list[str] | None, path: str) -> None:
    import numpy as np

    if names:
        model.feature_names_in_ = np.array(names, object)
    model.save(path)


def _report(args: Namespace, model: Any, table: "Table", shape: Any, seconds: float) -> Output:
    kind, kept = type(model).__name__, [name for name, _ in table.kept]
    written = [path for path in (args.output, args.view_output, args.save_model) if path]
    before = " × ".join(f"{n:,}" for n in table.values.shape)
    text = f"reduced {before} to {shape[0]:,} × {shape[1]:,} with {kind} in {seconds:.1f} s"
    if kept and table.vectors is None:
        text += f"; set aside {', '.join(map(repr, kept)):.200}"
    data = {"model": kind, "rows": shape[0], "dim": shape[1], "kept": kept, "seconds": seconds}
    return data | {"output": args.output}, printable(f"{text}; wrote {', '.join(written)}")
