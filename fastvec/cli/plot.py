"""`fastvec plot` and `fastvec map`: pictures of words, and maps of texts."""

from __future__ import annotations

from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from typing import Any

import fastvec as fv
from fastvec.cli.common import (
    SOURCES_HELP,
    CommandReport,
    Subparsers,
    add_command,
    add_vectors_arguments,
    check_file_outputs,
    open_vectors,
    parse_column,
    parse_keys,
    progress_option,
    source_files,
    vectors_in,
)
from fastvec.core.formatting import format_table, printable
from fastvec.core.patterns import PLAIN_INTEGER
from fastvec.io.paths import without_credentials


def register(commands: Subparsers) -> None:
    parser = add_command(commands, plot)
    add_vectors_arguments(parser)
    selection = parser.add_mutually_exclusive_group()
    selection.add_argument("--top", type=int, default=2000, help="how many words (default: 2000)")
    selection.add_argument("--words", nargs="+", metavar="WORD", help="map these")
    selection.add_argument("--near", nargs="+", metavar="WORD", help="colour their neighbours")
    selection.add_argument("--pair", nargs=2, action="append", metavar="WORD", help="draw an arrow")
    parser.add_argument("-k", type=int, default=30, help="neighbours for --near (default: 30)")
    _add_picture_arguments(parser, default_method="tsne")

    parser = add_command(commands, map)
    parser.add_argument("sources", nargs="+", help=SOURCES_HELP)
    parser.add_argument("--field", type=parse_column, help="the column of text (default: text)")
    parser.add_argument(
        "--header", action=BooleanOptionalAction, help="of CSV (default: by content)"
    )
    parser.add_argument("--delimiter", help="of CSV (default: by content)")
    parser.add_argument("--encoding", default="utf-8", help="of the sources (default: utf-8)")
    parser.add_argument(
        "--color", type=parse_column, metavar="COLUMN", help="colour by this column"
    )
    parser.add_argument(
        "--columns",
        type=parse_column,
        nargs="+",
        default=[],
        metavar="COLUMN",
        help="show these on hover, and save them in CSV",
    )
    parser.add_argument(
        "--model",
        help="vectors, a static model or hf://owner/name, a TextEmbedder or a Doc2Vec "
        "(default: learn from the texts)",
    )
    parser.add_argument(
        "--tokenizer", default="words", help="words (the default), whitespace, chinese or icu"
    )
    parser.add_argument(
        "--stop-words", nargs="+", default=[], metavar="WORD", help="keep these out of names"
    )
    parser.add_argument("--n-jobs", type=int, default=-1, help="threads (default: every CPU)")
    _add_picture_arguments(parser, default_method="umap")


def _add_picture_arguments(parser: ArgumentParser, default_method: str) -> None:
    parser.add_argument(
        "-o", "--output", required=True, help="a .png, .svg, .pdf or .html file; - is PNG on stdout"
    )
    parser.add_argument(
        "--method",
        choices=["umap", "tsne", "pca"],
        default=default_method,
        help=f"how to make the map (default: {default_method})",
    )
    parser.add_argument("--n-regions", type=int, help="named regions, or 0 (default: by the size)")
    parser.add_argument("--title", default="")
    parser.add_argument("--palette", help="a colormap's name, or colours with commas between them")
    parser.add_argument(
        "--size", type=float, nargs=2, metavar=("WIDTH", "HEIGHT"), help="in inches"
    )
    parser.add_argument("--dpi", type=int, help="pixels to an inch (default: 130 for PNG)")
    parser.add_argument("--random-state", type=int, default=0)


def plot(args: Namespace) -> CommandReport:
    """Draw a map of words."""
    _check_output(args, [args.vectors])
    vectors = open_vectors(args.vectors, args.limit)
    options = _style_options(args) | _map_options(args)
    if args.pair:
        pairs = [parse_keys(vectors, pair) for pair in args.pair]
        picture = fv.plot.analogies(vectors, pairs, **_style_options(args))
    elif args.near:
        # Each word is labelled with the first query of which it is a neighbour.
        query_of = {query: query for query in parse_keys(vectors, args.near)}
        for query in list(query_of):
            for neighbor, _ in vectors.most_similar(query, args.k):
                query_of.setdefault(neighbor, query)
        picture = fv.plot.words(vectors, keys=query_of, labels=query_of.values(), **options)
    else:
        keys = args.words and parse_keys(vectors, args.words)
        picture = fv.plot.words(vectors, args.top, keys=keys, **options)
    return _save(picture, args, "words")


def map(args: Namespace) -> CommandReport:
    """Draw a map of texts, and name its regions.

    Each line of text or row of a table is a point. An HTML page holds the texts in full.
    """
    files = [file for source in args.sources for file in source_files(source)]
    is_local_model = args.model and not args.model.startswith("hf://")
    _check_output(args, [*files, args.model if is_local_model else None])
    model = _open_model(args.model) if args.model else None
    wanted = [*([] if args.color is None else [args.color]), *args.columns]
    texts, columns = _read_texts(files, args, wanted)
    labels = None
    if args.color is not None:
        color_name = next(iter(columns))
        labels = columns[color_name] = _parse_numbers(columns[color_name])
    picture = fv.plot.documents(
        texts,
        vectors=model,
        labels=labels,
        columns=columns,
        tokenizer=args.tokenizer,
        stop_words=args.stop_words,
        progress=progress_option(args),
        **_style_options(args),
        **_map_options(args),
    )
    data, text = _save(picture, args, "texts")
    largest = [(x.name, len(x.rows)) for x in picture.regions if x.level == 0]
    table = format_table([("region", "texts"), *largest])
    return CommandReport(data, f"{table}\n{text}" if largest else text)


def _check_output(args: Namespace, inputs: list[Any]) -> None:
    from fastvec.plot.picture import check_picture_path

    check_picture_path(args.output)
    check_file_outputs(inputs, [args.output])


def _style_options(args: Namespace) -> dict[str, Any]:
    is_list = args.palette and ("," in args.palette or args.palette.startswith("#"))
    palette = args.palette.split(",") if is_list else args.palette
    return {"title": args.title, "palette": palette, "size": args.size}


def _map_options(args: Namespace) -> dict[str, Any]:
    n_regions = "auto" if args.n_regions is None else args.n_regions
    return {"method": args.method, "n_regions": n_regions, "random_state": args.random_state}


def _save(picture: fv.plot.Picture, args: Namespace, noun: str) -> CommandReport:
    picture.save(args.output, dpi=args.dpi)
    output = without_credentials(args.output)
    regions = [{"name": x.name, "level": x.level, "points": len(x.rows)} for x in picture.regions]
    data = {"output": output, "points": len(picture.points), "regions": regions}
    return CommandReport(data, f"drew {len(picture.points):,} {noun} in {printable(output)}")


def _open_model(path: str) -> Any:
    """Return a saved model that embeds texts, or else the vectors in a file."""
    model = fv.load(path)
    return model if model._kind in ("TextEmbedder", "Doc2Vec") else vectors_in(model, path)


def _read_texts(
    files: list[str], args: Namespace, wanted: list[str | int]
) -> tuple[list[Any], dict[str, list[Any]]]:
    """Return the text of each record, and the `wanted` columns by name."""
    from fastvec.cli.classify.records import read_records
    from fastvec.io.tables.table import find_column

    texts: list[Any] = []
    records: list[dict[str, Any]] = []
    for file in files:
        for batch in read_records(file, args):
            texts += batch.texts
            records += batch.to_dicts() if wanted else ()
    names = list(dict.fromkeys(name for record in records for name in record))
    source = without_credentials(files[0]) if len(files) == 1 else "the input"
    chosen = [names[find_column(source, x, names, len(names))] for x in wanted if records]
    if not texts:
        raise ValueError(f"{source} holds no texts")
    return texts, {name: [record.get(name) for record in records] for name in chosen}


def _parse_numbers(cells: list[Any]) -> list[Any]:
    """Return a column of strings as numbers if all are, as in CSV. An empty cell is missing."""
    from fastvec.io.csv_cells import NUMBER

    cells = [None if cell == "" else cell for cell in cells]
    present = {cell for cell in cells if isinstance(cell, str)}
    for pattern, parse in (PLAIN_INTEGER, int), (NUMBER, float):
        # Digits with a leading zero are a code, and a comma could separate thousands.
        if all(pattern.fullmatch(x) and "," not in x and not _is_code(x) for x in present):
            return [parse(cell) if isinstance(cell, str) else cell for cell in cells]
    return cells


def _is_code(cell: str) -> bool:
    return cell.isdecimal() and not PLAIN_INTEGER.fullmatch(cell)
