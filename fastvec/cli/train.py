"""`fastvec train`."""

import time
from argparse import SUPPRESS, Namespace
from typing import Any

import fastvec as fv
from fastvec.cli.common import FORMAT_HELP, Output, add_command, check_outputs
from fastvec.cli.files import saved

MODELS = {"word2vec": "Word2Vec", "glove": "GloVe", "eigenwords": "Eigenwords"}


def window(text: str) -> int | None:
    return None if text.lower() in ("line", "none") else int(text)


TEXT_OPTIONS = {
    "tokenizer": "whitespace (default), words or chinese",
    "encoding": "of the text (default: utf-8)",
    "field": "the column with the text, in JSON Lines, CSV or Parquet",
    "stop_words": "a file of words to drop, one to a line",
    "user_dictionary": "a file of Chinese words to keep whole",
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
    "x_max": (float, "glove: the count that gets full weight (default: 100)"),
    "alpha": (float, "glove: the exponent of the weight (default: 0.75)"),
    "max_memory": (str, "glove, eigenwords: spill counts to disk past this (default: 1GB)"),
    "method": (str, "eigenwords: two-step (default) or one-step"),
}


def register(commands: Any) -> None:
    parser = add_command(commands, train)
    parser.add_argument("sources", nargs="+", help="files, folders, globs, URLs, or - for stdin")
    parser.add_argument("-o", "--output", required=True, help="where to save the vectors")
    parser.add_argument("--format", help=FORMAT_HELP)
    parser.add_argument("--model", choices=MODELS, default="word2vec")
    parser.add_argument("--save-model", metavar="FILE", help="also save the whole trainer, as .fv")
    parser.add_argument("--save-vocab", metavar="FILE", help="also write lines of 'word count'")
    parser.add_argument("--quiet", action="store_true", help="show no progress bar")
    text = parser.add_argument_group("text", argument_default=SUPPRESS)
    text.add_argument("--lowercase", action="store_true")
    for name, description in TEXT_OPTIONS.items():
        text.add_argument(_flag(name), help=description)
    model = parser.add_argument_group("model", argument_default=SUPPRESS)
    for name, (kind, description) in MODEL_OPTIONS.items():
        model.add_argument(_flag(name), type=kind, help=description)


def train(args: Namespace) -> Output:
    """Train vectors on text.

    The word2vec C tool's flags (-train, -output, -size, ...) are accepted too.
    """
    from fastvec.core.files import replacing
    from fastvec.text.sources import Named, find_files

    start, given = time.perf_counter(), vars(args)
    model = getattr(fv, MODELS[args.model])(progress=False if args.quiet else "auto")
    for name in MODEL_OPTIONS.keys() & given.keys():
        if name not in model.get_params():
            raise ValueError(f"{_flag(name)} does not apply to --model {args.model}")
        model.set_params(**{name: given[name]})
    model.check_options()
    files = [p for s in args.sources for p in (["/dev/stdin"] if s == "-" else find_files(s))]
    inputs = [*files, given.get("stop_words"), given.get("user_dictionary")]
    check_outputs(args, inputs, args.save_model, args.save_vocab)

    options = {name: given[name] for name in [*TEXT_OPTIONS, "lowercase"] if name in given}
    if len(files) == 1 and files[0].endswith(".fv"):
        corpus = fv.load(files[0])
        if options or not isinstance(corpus, fv.Corpus):
            raise ValueError(f"{files[0]} must hold a saved Corpus, and takes no text options")
    else:
        corpus = fv.Corpus(
            map(Named, files), n_jobs=model.n_jobs, progress=model.progress, **options
        )
    vectors = model.fit(corpus).vectors_
    vectors.save(args.output, args.format)
    if args.save_model:
        model.save(args.save_model)
    if args.save_vocab:
        with replacing(args.save_vocab) as file:
            lines = map("{} {}\n".format, vectors, vectors.counts)
            file.write("".join(lines).encode(errors="surrogateescape"))
    data, text = saved(vectors, args.output)
    seconds = time.perf_counter() - start
    text = f"read {corpus.n_tokens:,} words and {text} in {seconds:.1f} s"
    return data | {"tokens": corpus.n_tokens, "seconds": seconds}, text


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
