"""`fastvec train`."""

from __future__ import annotations

import time
from argparse import SUPPRESS, ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import fastvec as fv
from fastvec.cli.common import (
    FORMAT_HELP,
    SOURCES_HELP,
    CommandReport,
    Subparsers,
    add_command,
    check_vector_outputs,
    open_vectors,
    parse_column,
    progress_option,
    report_saved_vectors,
    source_files,
)
from fastvec.core.progress import Progress
from fastvec.core.validation import import_extra
from fastvec.io.paths import identity, is_stream
from fastvec.vectors.internal import tokenizer_of

# The class that each value of --model stands for.
MODELS = {
    "word2vec": "Word2Vec",
    "doc2vec": "Doc2Vec",
    "glove": "GloVe",
    "ppmi": "PPMI",
    "eigenwords": "Eigenwords",
    "window-lm": "WindowLM",
}


# argparse shows the names of these two functions in its errors: "invalid window value".
def window(text: str) -> int | None:
    """Parse --window: a number of words, or "line" for the whole line."""
    return None if text.lower() in ("line", "none") else int(text)


def lengths(text: str) -> tuple[int, ...]:
    """Parse --subwords: the shortest and longest n-gram, as "3-6" or "3,6"."""
    return tuple(map(int, text.replace("-", ",").split(",")))


# Options of `Corpus`, with their help.
TEXT_OPTIONS = {
    "tokenizer": "whitespace (default), words, chinese, or icu for Japanese, Thai and others",
    "encoding": "of the text (default: utf-8)",
    "field": "the column of a table that has the text: its name, or its position from 0",
    "delimiter": "the separator of CSV, or tab (default: by content)",
    "stop_words": "a file of words to drop, one to a line, or 'english'",
    "user_dictionary": "a file of Chinese words to keep whole",
}
# For each flag: the option of `Phrases` that it sets, its parser, and its help.
PHRASE_OPTIONS: dict[str, tuple[str, Callable[[str], object], str]] = {
    "phrases": ("passes", int, "join phrases such as new_york, in this many passes"),
    "phrase_scoring": ("scoring", str, "count (default) or npmi"),
    "phrase_threshold": ("threshold", float, "default: 10, or 0.5 for npmi"),
    "connector_words": ("connector_words", str, "allowed inside phrases: a file, or 'english'"),
}
# Options of the trainers, with their parsers and their help.
MODEL_OPTIONS: dict[str, tuple[Callable[[str], object], str]] = {
    "dim": (int, "the length of a vector (default: 100)"),
    "min_count": (int, "drop rarer words (default: 5)"),
    "max_vocab": (int, "keep only this many of the commonest words"),
    "window": (
        window,
        "words on either side (default: by the data, ppmi 10, eigenwords 2), or 'line'",
    ),
    "epochs": (int, "default: by the data"),
    "learning_rate": (float, "default: depends on the model"),
    "n_jobs": (int, "threads (default: every CPU)"),
    "random_state": (int, "a seed"),
    "architecture": (
        str,
        "word2vec: minibatch-cbow, skipgram or cbow (default: by the data); doc2vec: dbow or dm",
    ),
    "objective": (str, "word2vec: negative (default), hierarchical or softmax"),
    "negatives": (int, "word2vec, doc2vec: negative samples for each prediction"),
    "noise_exponent": (float, "word2vec, doc2vec: the power of a count in drawing those"),
    "subsample": (float, "word2vec, doc2vec: thin out words with a larger share of the text"),
    "subwords": (lengths, "word2vec: the lengths of character n-grams, such as 3-6"),
    "buckets": (int, "word2vec: n-grams are hashed into this many (default: 2000000)"),
    "half_life": (float, "word2vec: with --update, forget earlier text over so many updates"),
    "init": (str, "a file of vectors to start from"),
    "checkpoint": (str, "word2vec, doc2vec, glove: a file to save the run in, and to resume from"),
    "x_max": (float, "glove: the count that gets full weight (default: 10, or 100 from random)"),
    "start": (str, "glove: ppmi (default), or random for the classic method and settings"),
    "alpha": (float, "glove: the exponent of the weight (default: 0.75)"),
    "max_memory": (str, "glove, ppmi, eigenwords: spill counts to disk past this (default: 1GB)"),
    "smoothing": (float, "ppmi: the power of the contexts' counts (default: by the data)"),
    "shift": (float, "ppmi: added to each PMI (default: by the data)"),
    "scaling": (float, "ppmi, eigenwords: the power of each dimension's weight"),
    "frequency_power": (float, "ppmi: the power of a word's count in its weight (default: 0.12)"),
    "method": (str, "eigenwords: two-step (default) or one-step"),
    "left": (int, "window-lm: earlier words to predict from (default: 4)"),
    "right": (int, "window-lm: later words (default: 0)"),
    "hidden": (int, "window-lm: the width of the hidden layer, or 0 for none"),
    "batch_size": (int, "window-lm: words in a step"),
    "dropout": (float, "window-lm: the share of values that a step leaves out"),
    "weight_decay": (float, "window-lm: how much each step shrinks the weights"),
    "validation_fraction": (float, "window-lm: the share of the text that is held out"),
    "patience": (int, "window-lm: stop after so many epochs without a better held-out loss"),
}


def register(commands: Subparsers) -> None:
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
    add_text_arguments(parser)
    phrases = parser.add_argument_group("phrases", argument_default=SUPPRESS)
    for flag, (_, parse, description) in PHRASE_OPTIONS.items():
        phrases.add_argument(flag_of(flag), type=parse, help=description)
    model = parser.add_argument_group("model", argument_default=SUPPRESS)
    model.add_argument("--freeze", action="store_true", help="move no vector of --init or --update")
    model.add_argument("--center", action=BooleanOptionalAction, help="ppmi: centre (default: yes)")
    model.add_argument("--train-words", action="store_true", help="doc2vec: also in dbow")
    for name, (parse, description) in MODEL_OPTIONS.items():
        model.add_argument(flag_of(name), type=parse, help=description)


def add_text_arguments(parser: ArgumentParser) -> None:
    """Add the options of `Corpus`, which `read_corpus` takes."""
    text = parser.add_argument_group("text", argument_default=SUPPRESS)
    text.add_argument("--lowercase", action="store_true")
    for name, description in TEXT_OPTIONS.items():
        text.add_argument(
            flag_of(name), type=parse_column if name == "field" else str, help=description
        )
    text.add_argument("--header", action=BooleanOptionalAction, help="of CSV (default: by content)")


def train(args: Namespace) -> CommandReport:
    """Train vectors on text.

    --model doc2vec gives a vector for each line or row, under its number from 0.
    The word2vec C tool's flags (-train, -output, -size, ...) are accepted too.
    """
    start = time.perf_counter()
    model = _make_model(args)
    files = [name for source in args.sources for name in _local_files(source, args.scheduler)]
    _check_outputs(args, files)
    with _cluster_connection(args.scheduler, model):
        corpus = _training_corpus(args, args.sources if args.scheduler else files, model)
        fit = model.partial_fit if args.update else model.fit
        words = fit(corpus).vectors_
    vectors = getattr(model, "documents_", words)
    if args.format == "fasttext" and isinstance(model, fv.Word2Vec):
        model.save(args.output, args.format)  # That format holds the output weights too.
    else:
        vectors.save(args.output, args.format)
    if args.save_model:
        model.save(args.save_model)
    if args.save_vocab:
        assert words.counts is not None  # Every trainer records them.
        save_vocabulary(words, words.counts, args.save_vocab)
    return report_trained_vectors(vectors, args.output, corpus.n_tokens, start)


def report_trained_vectors(
    vectors: fv.Vectors, path: str, n_tokens: int, start: float
) -> CommandReport:
    """Return the report of a run that began when `time.perf_counter` gave `start`."""
    data, text = report_saved_vectors(vectors, path)
    seconds = time.perf_counter() - start
    return CommandReport(
        data | {"tokens": n_tokens, "seconds": seconds},
        f"read {n_tokens:,} words and {text} in {seconds:.1f} s",
    )


def _check_outputs(args: Namespace, text_files: list[str]) -> None:
    """Check that every output can be written, and that none replaces an input.

    The one exception is that --save-model may replace a `.fv` model that --update reads.
    """
    given = vars(args)
    file_options = ["stop_words", "user_dictionary", "connector_words", "init"]
    inputs = [*text_files, *map(given.get, file_options)]
    updates_in_place = (
        args.update
        and args.save_model
        and not is_stream(args.save_model)
        and identity(args.save_model) == identity(args.update)
        and _is_fv_file(args.update)
    )
    if not updates_in_place:
        inputs.append(args.update)
    check_vector_outputs(args, inputs, [args.save_model, args.save_vocab, given.get("checkpoint")])


def _is_fv_file(path: str) -> bool:
    """Return whether fastvec saved a model. Saving over another program's would lose its format."""
    from fastvec.base.saving import is_saved_object
    from fastvec.io.files import open_single

    with open_single(path) as (_, file):
        return is_saved_object(file)


def _local_files(source: str, scheduler: str | None) -> list[str]:
    """Return a source's files. With a cluster there may be none: only its workers need see them."""
    if source == "-" and scheduler:
        raise ValueError("the workers of --scheduler cannot read standard input")
    try:
        return source_files(source)
    except FileNotFoundError:
        if scheduler:
            return []
        raise


def _make_model(args: Namespace) -> Any:
    """Construct the trainer, or load it for --update, and set and check the options given."""
    model_name = args.model or "word2vec"
    if args.update:
        if model_name != "word2vec":
            raise ValueError(f"--update does not apply to --model {model_name}")
        try:
            model: Any = fv.Word2Vec.load(args.update)
        except ValueError as error:
            raise ValueError(
                f"{error}. --update needs a whole word2vec model, from --save-model, gensim or "
                "fastText; --init takes vectors"
            ) from None
        model.freeze = False  # --freeze holds for one command.
    else:
        model = getattr(fv, MODELS[model_name])()
    if args.scheduler and "client" not in model.get_params():
        raise ValueError(f"--scheduler does not apply to --model {model_name}")
    for name, value in vars(args).items():
        if name in MODEL_OPTIONS or name in ("freeze", "center", "train_words"):
            if name not in model.get_params():
                raise ValueError(f"{flag_of(name)} does not apply to --model {model_name}")
            model.set_params(**{name: value})
    if "init" in args:
        model.init = open_vectors(args.init)
    model.set_params(progress=progress_option(args))
    model._check_options()
    return model


@contextmanager
def _cluster_connection(scheduler: str | None, model: Any) -> Iterator[None]:
    """Give the model a Dask client for the length of a `with` block, if there is a scheduler."""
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


def _training_corpus(args: Namespace, files: list[str], model: Any) -> fv.Corpus:
    """Read the text files, or load a saved corpus, and join its phrases if the flags ask for it."""
    from fastvec.text.sources.fields import make_field
    from fastvec.text.sources.reading import FileName

    given = vars(args)
    text_options = _text_options(args)
    phrase_options = {
        PHRASE_OPTIONS[flag][0]: given[flag] for flag in PHRASE_OPTIONS if flag in given
    }
    run_options = {"n_jobs": model.n_jobs, "progress": model.progress}
    phrases = fv.Phrases(**phrase_options, **run_options) if phrase_options else None
    if phrases is not None:
        phrases._check_options()
    client = getattr(model, "client", None)
    if args.update and not _is_saved_corpus(files):
        paths = list(map(FileName, files))
        tokenizer = tokenizer_of(model.vectors_)
        allowed = {"encoding", "field", "header", "delimiter"}
        if not tokenizer.splitter.is_known:  # The model does not record how its text was split.
            allowed |= {"tokenizer", "lowercase"}
            if "tokenizer" not in text_options:
                raise ValueError(
                    f"{args.update} does not say how its text was split; give --tokenizer words or "
                    "whitespace, and --lowercase if its keys are in lower case"
                )
        if text_options.keys() - allowed or phrase_options:
            raise ValueError(
                "--update splits text as the model did; only --encoding and --field apply, "
                "with --header and --delimiter"
            )
        tokenizer = tokenizer.with_overrides(*map(text_options.get, ["tokenizer", "lowercase"]))
        field = make_field(*map(text_options.get, ["field", "header", "delimiter"]))
        encoding = text_options.get("encoding", "utf-8")
        corpus = fv.Corpus._read(
            paths, tokenizer, client, **run_options, encoding=encoding, field=field
        )
    else:
        corpus = read_corpus(args, files, model.n_jobs, model.progress, client)
    return corpus if phrases is None else phrases.fit_transform(corpus)


def read_corpus(
    args: Namespace, files: list[str], n_jobs: int | None, progress: Progress, client: Any = None
) -> fv.Corpus:
    """Read text files with the flags of `add_text_arguments`, or load a saved corpus."""
    from fastvec.text.sources.reading import FileName

    text_options = _text_options(args)
    if not _is_saved_corpus(files):
        paths = list(map(FileName, files))
        return fv.Corpus(paths, client=client, n_jobs=n_jobs, progress=progress, **text_options)
    corpus = fv.load(files[0])
    if text_options or not isinstance(corpus, fv.Corpus):
        raise ValueError(f"{files[0]} must hold a saved Corpus, and takes no text options")
    return corpus


def _is_saved_corpus(files: list[str]) -> bool:
    return len(files) == 1 and files[0].endswith(".fv")


def _text_options(args: Namespace) -> dict[str, Any]:
    given = vars(args)
    return {name: given[name] for name in [*TEXT_OPTIONS, "lowercase", "header"] if name in given}


def save_vocabulary(keys: Iterable[object], counts: Iterable[int], path: str) -> None:
    """Write a line of "word count" for each word, as the C tool's -save-vocab does."""
    from fastvec.io.outputs import atomic_output

    lines = map("{} {}\n".format, keys, counts)
    with atomic_output(path) as file:
        file.write("".join(lines).encode(errors="surrogateescape"))


def flag_of(option: str) -> str:
    """Return the flag that sets an option: "--min-count" for "min_count"."""
    return "--" + option.replace("_", "-")
