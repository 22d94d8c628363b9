"""`fastvec train`."""

import time
from argparse import SUPPRESS, Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import fastvec as fv
from fastvec.cli.common import (
    FORMAT_HELP,
    SOURCES_HELP,
    Output,
    add_command,
    check_outputs,
    open_vectors,
    saved,
    source_files,
)
from fastvec.core.validation import import_extra
from fastvec.io.paths import identity, is_stream
from fastvec.vectors.internal import tokenizer_of

MODELS = {
    "word2vec": "Word2Vec",
    "glove": "GloVe",
    "eigenwords": "Eigenwords",
    "window-lm": "WindowLM",
}


def window(text: str) -> int | None:
    return None if text.lower() in ("line", "none") else int(text)


def lengths(text: str) -> tuple[int, ...]:
    return tuple(map(int, text.replace("-", ",").split(",")))


TEXT_OPTIONS = {
    "tokenizer": "whitespace (default), words or chinese",
    "encoding": "of the text (default: utf-8)",
    "field": "the column with the text, in JSON Lines, CSV or Parquet",
    "stop_words": "a file of words to drop, one to a line",
    "user_dictionary": "a file of Chinese words to keep whole",
}
PHRASE_OPTIONS: dict[str, tuple[str, Any, str]] = {
    "phrases": ("passes", int, "join phrases such as new_york, in this many passes"),
    "phrase_scoring": ("scoring", str, "count (default) or npmi"),
    "phrase_threshold": ("threshold", float, "default: 10, or 0.5 for npmi"),
    "connector_words": ("connector_words", str, "allowed inside phrases: a file, or 'english'"),
}
MODEL_OPTIONS: dict[str, tuple[Any, str]] = {
    "dim": (int, "the length of a vector (default: 100)"),
    "min_count": (int, "drop rarer words (default: 5)"),
    "max_vocab": (int, "keep only this many of the commonest words"),
    "window": (window, "words on either side (default: 5, glove 10, eigenwords 2), or 'line'"),
    "epochs": (int, "default: 5, glove 15"),
    "learning_rate": (float, "default: depends on the model"),
    "n_jobs": (int, "threads (default: every CPU)"),
    "random_state": (int, "a seed"),
    "architecture": (str, "word2vec: skipgram (default) or cbow"),
    "objective": (str, "word2vec: negative (default), hierarchical or softmax"),
    "negatives": (int, "word2vec: noise words for each prediction (default: 5)"),
    "noise_exponent": (float, "word2vec: default 0.75"),
    "subsample": (float, "word2vec: thin out words with a larger share (default: 0.001)"),
    "subwords": (lengths, "word2vec: the lengths of character n-grams, such as 3-6"),
    "buckets": (int, "word2vec: n-grams are hashed into this many (default: 2000000)"),
    "init": (str, "a file of vectors to start from"),
    "checkpoint": (str, "word2vec, glove: a file to save the run in, and to resume it from"),
    "x_max": (float, "glove: the count that gets full weight (default: 100)"),
    "alpha": (float, "glove: the exponent of the weight (default: 0.75)"),
    "max_memory": (str, "glove, eigenwords: spill counts to disk past this (default: 1GB)"),
    "method": (str, "eigenwords: two-step (default) or one-step"),
    "left": (int, "window-lm: earlier words to predict from (default: 4)"),
    "right": (int, "window-lm: later words (default: 0)"),
    "hidden": (int, "window-lm: the width of the hidden layer"),
    "batch_size": (int, "window-lm: words in a step"),
    "dropout": (float, "window-lm: the share of values that a step leaves out"),
    "weight_decay": (float, "window-lm: how much each step shrinks the weights"),
    "validation_fraction": (float, "window-lm: the share of the text that is held out"),
    "patience": (int, "window-lm: stop after so many epochs without a better held-out loss"),
}


def register(commands: Any) -> None:
    parser = add_command(commands, train)
    parser.add_argument("sources", nargs="+", help=SOURCES_HELP)
    parser.add_argument(
        "-o", "--output", required=True, help="where to save the vectors: a path, a URL or -"
    )
    parser.add_argument("--format", help=FORMAT_HELP)
    parser.add_argument("--model", choices=MODELS, help="default: word2vec")
    parser.add_argument("--update", metavar="FILE", help="go on training a saved word2vec model")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="train on this Dask cluster")
    parser.add_argument("--save-model", metavar="FILE", help="also save the whole trainer, as .fv")
    parser.add_argument("--save-vocab", metavar="FILE", help="also write lines of 'word count'")
    parser.add_argument("--quiet", action="store_true", help="show no progress bar")
    text = parser.add_argument_group("text", argument_default=SUPPRESS)
    text.add_argument("--lowercase", action="store_true")
    for name, description in TEXT_OPTIONS.items():
        text.add_argument(_flag(name), help=description)
    phrases = parser.add_argument_group("phrases", argument_default=SUPPRESS)
    for flag, (_, kind, description) in PHRASE_OPTIONS.items():
        phrases.add_argument(_flag(flag), type=kind, help=description)
    model = parser.add_argument_group("model", argument_default=SUPPRESS)
    model.add_argument("--freeze", action="store_true", help="move no vector of --init or --update")
    for name, (kind, description) in MODEL_OPTIONS.items():
        model.add_argument(_flag(name), type=kind, help=description)


def train(args: Namespace) -> Output:
    """Train vectors on text.

    The word2vec C tool's flags (-train, -output, -size, ...) are accepted too.
    """
    from fastvec.io.outputs import atomic_output

    start, given, model = time.perf_counter(), vars(args), _model(args)
    files = [name for source in args.sources for name in _files(source, args.scheduler)]
    inputs = [*files, *map(given.get, ["stop_words", "user_dictionary", "connector_words", "init"])]
    outputs = [args.save_model, args.save_vocab, given.get("checkpoint")]
    # An update may be saved in place of the model that it came from.
    if not (args.update and args.save_model and _replaces(args.save_model, args.update)):
        inputs.append(args.update)
    check_outputs(args, inputs, *outputs)
    with _connect(args.scheduler, model):
        corpus = _corpus(args, args.sources if args.scheduler else files, model)
        vectors = (model.partial_fit if args.update else model.fit)(corpus).vectors_
    is_whole = args.format == "fasttext" and isinstance(model, fv.Word2Vec)
    (model if is_whole else vectors).save(args.output, args.format)
    if args.save_model:
        model.save(args.save_model)
    if args.save_vocab:
        with atomic_output(args.save_vocab) as file:
            lines = map("{} {}\n".format, vectors, vectors.counts)
            file.write("".join(lines).encode(errors="surrogateescape"))
    data, text = saved(vectors, args.output)
    seconds = time.perf_counter() - start
    text = f"read {corpus.n_tokens:,} words and {text} in {seconds:.1f} s"
    return data | {"tokens": corpus.n_tokens, "seconds": seconds}, text


def _replaces(output: str, file: str) -> bool:
    return not is_stream(output) and identity(output) == identity(file)


def _files(source: str, scheduler: str | None) -> list[str]:
    if source == "-" and scheduler:
        raise ValueError("the workers of --scheduler cannot read standard input")
    try:
        return source_files(source)
    except FileNotFoundError:
        if scheduler:  # only its workers have to see the files
            return []
        raise


def _model(args: Namespace) -> Any:
    given = vars(args) | ({"client": None} if args.scheduler else {})
    model = fv.load(args.update) if args.update else getattr(fv, MODELS[args.model or "word2vec"])()
    if args.update and (args.model not in (None, "word2vec") or not isinstance(model, fv.Word2Vec)):
        raise ValueError("--update needs a word2vec model that --save-model wrote")
    if args.update:
        model.freeze = False  # that flag holds for one command
    for name in {*MODEL_OPTIONS, "freeze", "client"} & given.keys():
        if name not in model.get_params():
            flag = "--scheduler" if name == "client" else _flag(name)
            raise ValueError(f"{flag} does not apply to --model {args.model or 'word2vec'}")
        model.set_params(**{name: given[name]})
    if "init" in given:
        model.init = open_vectors(args.init)
    model.set_params(progress=False if args.quiet else "auto")._check_options()
    return model


@contextmanager
def _connect(scheduler: str | None, model: Any) -> Iterator[None]:
    if scheduler is None:
        yield
        return
    try:
        model.client = import_extra("distributed", "dask").Client(scheduler, set_as_default=False)
    except OSError as error:
        raise ConnectionError(f"cannot reach the Dask scheduler: {error}") from None
    with model.client:
        model._check_options()
        yield


def _corpus(args: Namespace, files: list[str], model: Any) -> "fv.Corpus":
    from fastvec.text.sources.reading import FileName

    options = {name: x for name, x in vars(args).items() if name in [*TEXT_OPTIONS, "lowercase"]}
    running = {"n_jobs": model.n_jobs, "progress": model.progress}
    joining = {PHRASE_OPTIONS[n][0]: x for n, x in vars(args).items() if n in PHRASE_OPTIONS}
    phrases = fv.Phrases(**joining, **running) if joining else None
    if phrases is not None:
        phrases._check_options()
    client, paths = getattr(model, "client", None), list(map(FileName, files))
    if len(files) == 1 and files[0].endswith(".fv"):
        corpus = fv.load(files[0])
        if options or not isinstance(corpus, fv.Corpus):
            raise ValueError(f"{files[0]} must hold a saved Corpus, and takes no text options")
    elif args.update:
        rules = tokenizer_of(model.vectors_)
        if (
            options.keys() - {"encoding", "field", *["tokenizer"] * (not rules.splitter.is_known)}
            or joining
        ):
            raise ValueError(
                "--update splits text as the model did; only --encoding and --field apply"
            )
        rules = rules.with_overrides(options.pop("tokenizer", None))
        corpus = fv.Corpus._read(paths, rules, client, **running, **options)
    else:
        corpus = fv.Corpus(paths, client=client, **running, **options)
    return corpus if phrases is None else phrases.fit_transform(corpus)


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
