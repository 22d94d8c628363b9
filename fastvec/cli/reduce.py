"""`fastvec reduce`."""

from __future__ import annotations

import ast
import inspect
import time
from argparse import SUPPRESS, ArgumentParser, BooleanOptionalAction, Namespace
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import fastvec as fv
from fastvec.base.registry import class_names
from fastvec.cli.common import (
    CommandReport,
    Subparsers,
    add_command,
    check_file_outputs,
    progress_option,
)
from fastvec.core.formatting import printable
from fastvec.io.paths import exists

if TYPE_CHECKING:
    from fastvec.cli.matrix_files import LabeledMatrix, TableOptions

# The class that each value of --model stands for.
# The value of --model for each reducer whose name is not simply its class's in lower case.
SHORT_NAMES = {
    "TruncatedSVD": "svd",
    "KernelPCA": "kernel-pca",
    "FastICA": "ica",
    "LinearDiscriminantAnalysis": "lda",
    "GaussianRandomProjection": "gaussian-projection",
    "SparseRandomProjection": "sparse-projection",
    "RandomFourierFeatures": "fourier",
    "ConvAutoencoder": "conv-autoencoder",
    "RecurrentAutoencoder": "recurrent-autoencoder",
}
MODELS = dict(
    sorted((SHORT_NAMES.get(name, name.lower()), name) for name in class_names("fastvec.reduce"))
)
UNFLATTENED_MODELS = ("ConvAutoencoder", "RecurrentAutoencoder")  # All others take flat rows.
# Parameters of the models that make no sense as flags, or for which the command has its own.
PARAMETERS_WITHOUT_FLAGS = {
    "callback",
    "copy",
    "copy_X",
    "copy_x",
    "covariance_estimator",
    "n_jobs",
    "precomputed_knn",
    "progress",
    "verbose",
}
# The parsed arguments hold a model's options under this prefix, apart from the command's own.
OPTION_PREFIX = "option:"


def register(commands: Subparsers) -> None:
    parser = add_command(commands, reduce)
    parser.allow_abbrev = False
    parser.add_argument("input", help="a .npy or .npz file, a table such as .csv, or vectors")
    parser.add_argument("-o", "--output", help="its suffix gives the format; - is CSV on stdout")
    parser.add_argument("--model", default="pca", help=f"{', '.join(MODELS)}, or a saved .fv file")
    parser.add_argument("--save-model", metavar="FILE", help="save the fitted model, as .fv")
    parser.add_argument("--labels", metavar="NAME", help="lda, umap: a column, or a file of labels")
    parser.add_argument("--view", metavar="FILE", help="cca: the second view")
    parser.add_argument("--view-output", metavar="FILE", help="cca: where to write its scores")
    parser.add_argument("--n-jobs", type=int, help="threads (default: every CPU)")
    parser.add_argument("--quiet", action="store_true", help="show no progress bar")
    reading = parser.add_argument_group("input")
    columns: dict[str, Any] = {"action": "append", "default": [], "metavar": "COLUMN"}
    reading.add_argument("--keep", **columns, help="carry it over unreduced; may be repeated")
    reading.add_argument("--header", action=BooleanOptionalAction, help="CSV (default: by content)")
    reading.add_argument("--delimiter", help="CSV: its separator, or tab (default: by content)")
    reading.add_argument("--array", metavar="NAME", help=".npz: the array to reduce")
    reading.add_argument("--dtype", choices=["float32", "float64"], help="to compute in")


def _class_name(model: str) -> str | None:
    """Return the class that --model names, by its short or its full name, or None for a file."""
    full_names = {name.lower(): name for name in MODELS.values()}
    return (MODELS | full_names).get(model.lower())


def add_model_options(parser: ArgumentParser, argv: list[str]) -> None:
    """Add a flag for each parameter of the class that --model names in `argv`."""
    model_parser = type(parser)(parser.prog, add_help=False, allow_abbrev=False)
    model_parser.add_argument("--model", default="pca")
    class_name = _class_name(model_parser.parse_known_args(argv)[0].model)
    if class_name is None:
        return
    group = parser.add_argument_group(f"options of {class_name}", argument_default=SUPPRESS)
    for name, parameter in inspect.signature(getattr(fv, class_name)).parameters.items():
        if name in PARAMETERS_WITHOUT_FLAGS:
            continue
        flags = ["--" + name.lower().replace("_", "-")]
        if name in ("n_components", "n_clusters"):
            flags.insert(0, "-k")
        parsing: dict[str, Any] = {"type": _parse_literal, "metavar": "VALUE"}
        if isinstance(parameter.default, bool):
            parsing = {"action": BooleanOptionalAction}
        group.add_argument(
            *flags, dest=OPTION_PREFIX + name, help=f"default: {parameter.default}", **parsing
        )


def _parse_literal(text: str) -> object:
    """Parse a Python literal, such as 5, 0.9, none, false or 256,64. Other text stays a string."""
    try:
        return ast.literal_eval(text.capitalize() if text.isalpha() else text)
    except (ValueError, SyntaxError):
        return text


def reduce(args: Namespace) -> CommandReport:
    """Reduce the dimension of a matrix, a table or vectors.

    `--model NAME --help` lists that model's options.
    """
    from fastvec.cli.matrix_files import find_labels, read_matrix, write_matrix

    start = time.perf_counter()
    is_fitted = _class_name(args.model) is None  # --model names a saved model
    _check_outputs(args, is_fitted)
    model = _make_model(args, is_fitted)

    matrix = _read_input(args)
    if is_fitted:
        matrix = _reorder_columns_as_fitted(matrix, model, args.input)
    second_view = args.view and read_matrix(args.view, _table_options(args))
    X = _as_model_input(matrix, args.input, model, args.dtype)
    y = None
    if second_view:
        y = _as_model_input(second_view, args.view, model, args.dtype)
    elif args.labels and not is_fitted:
        y = find_labels(matrix, args.labels)
    if y is not None and y.shape[0] != X.shape[0]:
        raise ValueError(
            f"{args.input} has {X.shape[0]:,} rows, and {args.view or args.labels} has "
            f"{y.shape[0]:,}"
        )

    try:
        transform = model.transform if is_fitted else model.fit_transform
        result = transform(X) if y is None else transform(X, y)
    except ValueError as error:  # After its first line, scikit-learn gives advice for programmers.
        raise ValueError(str(error).partition("\n")[0]) from None
    rows, view_rows = result if isinstance(result, tuple) else (result, None)
    if args.output:
        write_matrix(args.output, _output_matrix(matrix, model, rows, args.output))
    if args.view_output:
        view_matrix = _output_matrix(second_view, model, view_rows, args.view_output)
        write_matrix(args.view_output, view_matrix)
    if args.save_model:
        _save_model(model, matrix.column_names, args.save_model)
    return _report(args, model, matrix, rows.shape, seconds=time.perf_counter() - start)


def _check_outputs(args: Namespace, is_fitted: bool) -> None:
    """Check, before any work, that there is an output and that every output can be written."""
    from fastvec.cli.matrix_files import check_output_suffix

    if not (args.output or args.save_model):
        raise ValueError("pass --output, --save-model or both")
    inputs = [args.input, args.labels, args.view, args.model if is_fitted else None]
    check_file_outputs(inputs, [args.output, args.view_output, args.save_model])
    for path in filter(None, [args.output, args.view_output]):
        check_output_suffix(path)


def _make_model(args: Namespace, is_fitted: bool) -> Any:
    """Construct or load the reducer that --model names, and check the other flags against it."""
    if not is_fitted:
        options = {
            name.removeprefix(OPTION_PREFIX): value
            for name, value in vars(args).items()
            if name.startswith(OPTION_PREFIX)
        }
        model = getattr(fv, str(_class_name(args.model)))(**options)
    elif "." not in args.model and not exists(args.model):
        raise ValueError(f"--model must be a file or one of {', '.join(MODELS)}; got {args.model}")
    else:
        model = fv.load(args.model)
    class_name = type(model).__name__
    if class_name not in MODELS.values():
        raise ValueError(f"{args.model} holds a {class_name}, which is not a reducer")
    if args.n_jobs is not None:
        model.set_params(n_jobs=args.n_jobs)
    if not progress_option(args) and "progress" in model.get_params():
        model.set_params(progress=False)
    model._check_options()

    for flag, its_models in ("labels", ["lda", "umap"]), ("view", ["cca"]):
        if getattr(args, flag) and class_name not in map(MODELS.get, its_models):
            names = " or ".join(its_models)
            raise ValueError(f"--{flag} is for --model {names}; --keep carries a column over")
    for flag, its_model in ("labels", "lda"), ("view", "cca"):
        if not getattr(args, flag) and class_name == MODELS[its_model] and not is_fitted:
            raise ValueError(f"--model {its_model} needs --{flag}")
    if args.view_output and not args.view:
        raise ValueError("--view-output needs --view")
    return model


def _table_options(args: Namespace) -> TableOptions:
    """Return the flags for reading a table. A column of labels is kept too."""
    from fastvec.cli.matrix_files import TableOptions

    keep = (*args.keep, args.labels) if args.labels else tuple(args.keep)
    return TableOptions(keep, args.header, args.delimiter, args.dtype, args.n_jobs)


def _read_input(args: Namespace) -> LabeledMatrix:
    """Read the input, and check that it has the columns that --keep and --output need."""
    from fastvec.cli.matrix_files import check_keys_are_unique, read_matrix

    matrix = read_matrix(args.input, _table_options(args), args.array)
    for name in args.keep:
        if matrix.kept_column(name) is None:
            raise ValueError(f"{args.input} has no column {name!r} to keep")
    if args.output:
        check_keys_are_unique(args.output, matrix)
    return matrix


def _reorder_columns_as_fitted(matrix: LabeledMatrix, model: Any, path: str) -> LabeledMatrix:
    """Put the columns in the order of the model's fit, if both sides have names for them.

    This removes the model's `feature_names_in_`, since the model will be given a plain array.
    """
    fitted_names = list(vars(model).pop("feature_names_in_", []))
    names = matrix.column_names
    if not fitted_names or not names or fitted_names == names:
        return matrix
    column_of = {name.casefold(): i for i, name in enumerate(names)}
    if missing := [name for name in fitted_names if name.casefold() not in column_of]:
        raise ValueError(f"{path} lacks the model's column of numbers {missing[0]!r}")
    order = [column_of[name.casefold()] for name in fitted_names]
    if len(set(order)) != len(order) or len(order) != len(names):
        extra = next(name for i, name in enumerate(names) if order.count(i) != 1)
        raise ValueError(
            f"the model cannot place the column {extra!r} of {path}; pass it to --keep"
        )
    return replace(matrix, values=matrix.values[:, order], column_names=fitted_names)


def _as_model_input(matrix: LabeledMatrix, path: str, model: Any, dtype: str | None) -> Any:
    """Return the matrix's values made dense, flattened and converted, as far as the model needs."""
    import scipy.sparse
    from sklearn.utils import get_tags

    from fastvec.cli.matrix_files import to_dense

    values = matrix.values
    if values.dtype.kind not in "biuf" or 0 in values.shape:
        raise ValueError(f"{path} has no numbers to reduce")
    if scipy.sparse.issparse(values) and not get_tags(model).input_tags.sparse:
        values = to_dense(values, "reduce it with --model svd first")
    if type(model).__name__ not in UNFLATTENED_MODELS:
        if values.ndim != 2:
            values = values.reshape(len(values), -1)
        # float32 holds small types, such as pixels, exactly, and is twice as fast as float64.
        if not dtype and values.dtype.itemsize <= 2:
            dtype = "float32"
    return values.astype(dtype, copy=False) if dtype else values


def _output_matrix(source: LabeledMatrix, model: Any, rows: Any, path: str) -> LabeledMatrix:
    """Return what to write to `path`: the reduced `rows`, with the kept columns of their source."""
    from fastvec.io.files import uncompressed_suffix

    has_header = source.column_names or any(not name.isdecimal() for name, _ in source.kept_columns)
    column_names = list(model.get_feature_names_out()) if has_header else None
    vectors = None
    # Only a .fv file has room for what vectors hold besides their rows, such as subwords.
    if source.vectors and uncompressed_suffix(path) == ".fv":
        from fastvec.vectors.reduction import with_reduced_rows

        vectors = with_reduced_rows(source.vectors, model, rows)
    return replace(source, values=rows, column_names=column_names, vectors=vectors)


def _save_model(model: Any, column_names: list[str] | None, path: str) -> None:
    """Save a model with the names of its input's columns, by which later inputs are matched."""
    import numpy as np

    if column_names:
        model.feature_names_in_ = np.array(column_names, object)
    model.save(path)


def _report(
    args: Namespace, model: object, matrix: LabeledMatrix, shape: tuple[int, int], seconds: float
) -> CommandReport:
    """Report that `matrix` was reduced to `shape`, and which files were written."""
    class_name = type(model).__name__
    kept = [name for name, _ in matrix.kept_columns]
    written = filter(None, [args.output, args.view_output, args.save_model])
    before = " × ".join(f"{n:,}" for n in matrix.values.shape)
    text = f"reduced {before} to {shape[0]:,} × {shape[1]:,} with {class_name} in {seconds:.1f} s"
    if kept and matrix.vectors is None:
        text += f"; set aside {', '.join(map(repr, kept)):.200}"
    data = {
        "model": class_name,
        "rows": shape[0],
        "dim": shape[1],
        "kept": kept,
        "seconds": seconds,
        "output": args.output,
    }
    return CommandReport(data, printable(f"{text}; wrote {', '.join(written)}"))
