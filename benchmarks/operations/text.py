"""Reading text, phrases and bags of words."""

import gzip
import json
from collections import Counter
from collections.abc import Iterable
from functools import partial
from itertools import chain
from pathlib import Path
from pickle import dumps, loads
from typing import Any

import pandas
import rjieba
from gensim.models.phrases import Phrases
from gensim.models.word2vec import LineSentence
from sklearn.feature_extraction import text as sklearn

import fastvec as fv
from benchmarks.operations.inputs import Inputs, Operations


def count(lines: Iterable[Any], split: Any = str.split) -> Counter[str]:
    return Counter(chain.from_iterable(map(split, lines)))


def reading(given: Inputs) -> Operations:
    """The peer only counts the tokens, with `collections.Counter`; a `Corpus` also keeps them."""
    lines, packed = given.lines, Path(given.path("text.gz"))
    tokens, table = [line.split() for line in lines], pandas.DataFrame({"text": lines})
    packed.write_bytes(gzip.compress(Path(given.text).read_bytes(), 1))
    records = Path(given.written("text.jsonl", (json.dumps({"text": line}) for line in lines)))
    table.to_csv(csv := given.path("text.csv"))
    table.to_parquet(parquet := given.path("text.parquet"))
    raw = (given.setup.data / "zh/raw.txt").read_text().splitlines()[: given.pick(50, 5000)]
    words = sklearn.CountVectorizer(token_pattern=r"\w+").build_analyzer()
    field = {"field": "text"}
    sources: dict[str, tuple[Any, dict[str, Any], Any]] = {
        "a file": (given.text, {}, lambda: count(Path(given.text).read_text().splitlines())),
        "gzip": (
            packed,
            {},
            lambda: count(gzip.decompress(packed.read_bytes()).decode().split("\n")),
        ),
        "strings": (lines, {}, lambda: count(lines)),
        "token lists": (tokens, {}, lambda: Counter(chain.from_iterable(tokens))),
        "JSON Lines": (records, field, lambda: count(pandas.read_json(records, lines=True).text)),
        "CSV": (csv, field, lambda: count(pandas.read_csv(csv).text)),
        "Parquet": (parquet, field, lambda: count(pandas.read_parquet(parquet).text)),
        "lower-case words": (
            lines,
            {"tokenizer": "words", "lowercase": True},
            lambda: count(lines, words),
        ),
        "raw Chinese": (raw, {"tokenizer": "chinese"}, lambda: count(raw, rjieba.cut)),
    }
    for name, (source, options, peer) in sources.items():
        yield f"`Corpus` of {name}", partial(fv.Corpus, source, **options), {"`Counter`": peer}
    yield from storing(given, "`Corpus`", fv.Corpus(given.text))


def storing(given: Inputs, name: str, ours: Any, theirs: Any = None) -> Operations:
    """The peer pickles its own model."""
    path, pickled = given.path("model.fv"), Path(given.path("model.pickle"))
    saving = {"pickle": lambda: pickled.write_bytes(dumps(theirs))} if theirs else {}
    loading = {"pickle": lambda: loads(pickled.read_bytes())} if theirs else {}
    yield f"save {name}", partial(ours.save, path), saving
    yield f"load {name}", partial(fv.load, path), loading


def phrases(given: Inputs) -> Operations:
    tokens = [line.split() for line in given.lines]
    ours, theirs = fv.Phrases().fit(given.text), Phrases(tokens).freeze()
    fit = {"gensim": lambda: Phrases(LineSentence(given.text)).freeze()}
    yield "`Phrases.fit`", lambda: fv.Phrases().fit(given.text), fit
    join = {"gensim": lambda: [theirs[line] for line in tokens]}
    yield "`Phrases.transform`", lambda: ours.transform(tokens), join
    yield "`Phrases.apply`", lambda: ours.apply(tokens), join
    line = next(line for line in tokens if len(line) == 25)
    yield "`phrases[line]`", lambda: ours[line], {"gensim": lambda: theirs[line]}
    yield from storing(given, "`Phrases`", ours, theirs)


def vectorizers(given: Inputs) -> Operations:
    texts = given.pick(given.sentences, given.lines[:8000])
    for kind, label, options in [
        ("CountVectorizer", "", {}),
        ("CountVectorizer", ", characters", {"analyzer": "char", "ngram_range": (1, 2)}),
        ("CountVectorizer", ", no accents", {"strip_accents": "unicode"}),
        ("TfidfVectorizer", "", {}),
    ]:
        ours, theirs = (getattr(home, kind)(**options) for home in (fv, sklearn))
        for method in "fit_transform", "transform":
            calls = [partial(getattr(model, method), texts) for model in (ours, theirs)]
            yield f"`{kind}.{method}`{label}", calls[0], {"scikit-learn": calls[1]}
    rows = ours.transform(texts)
    inverse = {"scikit-learn": lambda: theirs.inverse_transform(rows)}
    yield "`TfidfVectorizer.inverse_transform`", lambda: ours.inverse_transform(rows), inverse
    yield from storing(given, "`TfidfVectorizer`", ours, theirs)
