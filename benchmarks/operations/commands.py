"""Each command from start to exit, beside a program or a script that does the same."""

import compileall
import subprocess
import sys
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import fastvec as fv
from benchmarks.operations.documents import BUCKETS, DIM
from benchmarks.operations.inputs import Call, Inputs, Operations
from benchmarks.programs import programs, training_flags

OPENING = (
    "import sys; from gensim.models import KeyedVectors; path, *words = sys.argv[1:]; "
    "vectors = KeyedVectors.load_word2vec_format(path, binary=True); "
)
REDUCING = (
    "import sys; import numpy as np; from sklearn.decomposition import PCA; "
    "np.save(sys.argv[2], PCA(9).fit_transform(np.load(sys.argv[1])))"
)
FASTTEXT_TRAINING = (
    "import sys, fasttext; _, text, model, threads = sys.argv; "
    f"fasttext.train_supervised(text, dim={DIM}, wordNgrams=2, bucket={BUCKETS}, "
    "thread=int(threads), verbose=0).save_model(model)"
)
FASTTEXT_OPENING = "import sys, fasttext; model = fasttext.load_model(sys.argv[1]); "


def program(*words: Any, typed: str = "") -> Call:
    options = {"input": typed.encode(), "stdout": subprocess.DEVNULL, "check": True}
    return partial(subprocess.run, list(map(str, words)), **options)


def commands(given: Inputs) -> Operations:
    compileall.compile_dir(Path(fv.__file__).parent, quiet=1)  # as an installation does
    fastvec, setup = partial(program, sys.executable, "-m", "fastvec"), given.setup
    given.vectors.save(path := given.path("vectors.bin"))
    (a, b, c), output = given.some_keys(3), given.path("output.txt")

    def peers(code: str, *words: str, tool: str = "") -> dict[str, Call]:
        found = {"gensim": program(sys.executable, "-c", OPENING + code, path, *words)}
        if tool and setup.word2vec:
            typed = f"{' '.join(words)}\nEXIT\n"
            found[f"`{tool}`"] = program(setup.word2vec / tool, path, typed=typed)
        return found

    flags = training_flags(given.text, given.path("output.bin"), setup.threads, 75, 1)
    trainers = {name: program(*tool, *flags) for name, tool in programs(setup).items()}
    yield "`fastvec train`", trainers.pop("fastvec"), trainers
    similar = peers("vectors.most_similar(words)", a, tool="distance")
    yield "`fastvec similar`", fastvec("similar", path, a), similar
    analogy = peers("vectors.most_similar(words[1:], words[:1])", a, b, c, tool="word-analogy")
    yield "`fastvec analogy`", fastvec("analogy", path, a, b, c), analogy
    evaluate = peers("vectors.evaluate_word_analogies(*words)", given.analogies)
    yield "`fastvec evaluate`", fastvec("evaluate", path, given.analogies), evaluate
    convert = peers("vectors.save_word2vec_format(*words)", output)
    yield "`fastvec convert`", fastvec("convert", path, output), convert
    yield "`fastvec info`", fastvec("info", path), {}
    yield "`fastvec debias`", fastvec("debias", path, given.path("fair.fv"), "--pair", a, b), {}
    page = given.path("map.html")
    yield "`fastvec plot`", fastvec("plot", path, "-o", page, "--top", given.pick(200, 2000)), {}

    np.save(source := given.path("matrix.npy"), given.matrix)
    target = given.path("scores.npy")
    script = program(sys.executable, "-c", REDUCING, source, target)
    yield (
        "`fastvec reduce`",
        fastvec("reduce", source, "-o", target, "-k", 9),
        {"scikit-learn": script},
    )

    text, model = given.written("text.txt", given.sentences[:2000]), given.path("model.fv")
    fv.WindowLM(75, epochs=1).fit(text).save(model)
    yield "`fastvec perplexity`", fastvec("perplexity", model, text), {}
    yield "`fastvec predict`", fastvec("predict", model, "shares", "of"), {}


def text_commands(given: Inputs) -> Operations:
    fastvec, script = (
        partial(program, sys.executable, *rest) for rest in [("-m", "fastvec"), ["-c"]]
    )
    text, labelled = given.written("text.txt", given.sentences), given.labelled
    model, vectors, index = map(given.path, ["model.bin", "vectors.fv", "index.fv"])
    training = {"fastText": script(FASTTEXT_TRAINING, labelled, model, given.setup.threads)}
    sizes = "-dim", DIM, "-wordNgrams", 2, "-bucket", BUCKETS
    flags = "-input", labelled, "-output", given.path("own"), *sizes, "-verbose", 0
    yield "`fastvec fasttext supervised`", fastvec("fasttext", "supervised", *flags), training
    own_model = given.path("model.fv")
    yield "`fastvec classify train`", fastvec("classify", "train", labelled, "-o", own_model), {}
    for command, source, code in [
        ("test", labelled, "print(model.test(sys.argv[2]))"),
        ("predict", text, "print(model.predict(open(sys.argv[2]).read().splitlines()))"),
    ]:
        peer = {"fastText": script(FASTTEXT_OPENING + code, model, source)}
        yield f"`fastvec classify {command}`", fastvec("classify", command, model, source), peer

    given.vectors.save(vectors)
    splitting = "--tokenizer", "whitespace"
    yield (
        "`fastvec embed`",
        fastvec("embed", vectors, text, *splitting, "-o", given.path("rows.npy")),
        {},
    )
    yield "`fastvec index`", fastvec("index", text, "--model", vectors, *splitting, "-o", index), {}
    yield "`fastvec search`", fastvec("search", index, "--model", vectors, *splitting, "of the"), {}
    yield "`fastvec duplicates`", fastvec("duplicates", index, "--threshold", 0.999), {}
    yield "`fastvec map`", fastvec("map", text, "-o", given.path("map.html")), {}
    half = len(given.lines) // 2
    halves = given.written("a.txt", given.lines[:half]), given.written("b.txt", given.lines[half:])
    yield "`fastvec compare`", fastvec("compare", *halves), {}
