"""One epoch of each trainer, and the methods of fitted models."""

from functools import partial
from pathlib import Path
from typing import Any

import fasttext
import torch
import torch._dynamo  # which the first optimiser would import
from gensim.models import FastText, Word2Vec

import fastvec as fv
from benchmarks import torch_models
from benchmarks.counting import run
from benchmarks.neural import TWINS, untrained
from benchmarks.operations.inputs import CLASSIC, Inputs, Operations
from benchmarks.operations.text import storing

DIM = 75
ONE_EPOCH = CLASSIC | {"epochs": 1}


def fit(kind: str, source: Any, **options: Any) -> Any:
    return getattr(fv, kind)(DIM, **options).fit(source)


def trainers(given: Inputs) -> Operations:
    # Stanford's programs refuse a text that holds <unk>.
    text = given.written("text.txt", (line.replace("<unk>", "unk") for line in given.lines))
    setup = given.setup
    ours = partial(fit, "Word2Vec", text, **ONE_EPOCH)
    same = {"corpus_file": text, "vector_size": DIM, "epochs": 1, "workers": setup.threads}
    theirs = partial(Word2Vec, **same)
    yield "skip-gram", ours, {"gensim": partial(theirs, sg=1)}
    yield "CBOW", partial(ours, architecture="cbow"), {"gensim": theirs}
    tree = {"gensim": partial(theirs, sg=1, hs=1, negative=0)}
    yield "hierarchical skip-gram", partial(ours, objective="hierarchical"), tree
    yield "full softmax, 1,000 words", partial(ours, objective="softmax", max_vocab=1000), {}
    options = {"dim": DIM, "epoch": 1, "t": 1e-3, "thread": setup.threads, "verbose": 0}
    yield (
        "subword CBOW",
        partial(ours, architecture="cbow", subwords=(3, 6), buckets=200_000),
        {
            "gensim": partial(FastText, bucket=200_000, **same),
            "fastText": partial(
                fasttext.train_unsupervised, text, model="cbow", bucket=200_000, **options
            ),
        },
    )

    def count() -> None:
        run(setup, "vocab_count -min-count 5", Path(text), "vocab.txt")
        run(setup, "cooccur -vocab-file vocab.txt -window-size 10", Path(text), "pairs.bin")

    def glove() -> None:
        count()
        run(setup, "shuffle", setup.scratch / "pairs.bin", "shuffled.bin")
        sizes = f"-vector-size {DIM} -iter 1 -threads {setup.threads}"
        run(setup, f"glove -input-file shuffled.bin -vocab-file vocab.txt -binary 1 {sizes}")

    stanford = {"Stanford": count} if setup.glove else {}
    yield "`cooccurrence`", partial(fv.cooccurrence, text, window=10), stanford
    stanford = {"Stanford": glove} if setup.glove else {}
    yield "GloVe", partial(fit, "GloVe", text, epochs=1, start="random"), stanford
    yield "`Word2Vec`, defaults", partial(fit, "Word2Vec", text), {}
    yield "`PPMI`", partial(fit, "PPMI", text), {}
    yield "eigenwords", partial(fit, "Eigenwords", text), {}


def models(given: Inputs) -> Operations:
    tokens = [line.split() for line in given.lines]
    ours = fit("Word2Vec", tokens, **ONE_EPOCH | {"architecture": "cbow"})
    theirs = Word2Vec(tokens, vector_size=DIM, epochs=1, workers=given.setup.threads)
    context, new = ours.vectors_.keys()[50:54], tokens[::20]
    predict = {"gensim": lambda: theirs.predict_output_word(context)}
    yield "`Word2Vec.predict`", lambda: ours.predict(context), predict
    yield from storing(given, "`Word2Vec`", ours, theirs)

    def update() -> None:
        theirs.build_vocab(new, update=True)
        theirs.train(new, total_examples=len(new), epochs=1)

    yield "`Word2Vec.partial_fit`", lambda: ours.partial_fit(new), {"gensim": update}
    yield "`Eigenwords.states`", partial(fit("Eigenwords", tokens).states, tokens[5]), {}


def networks(given: Inputs) -> Operations:
    torch.set_num_threads(given.setup.threads)
    options = {"epochs": 1, "validation_fraction": 0}
    for kind, shape in zip(TWINS, [(36,), (6, 6, 1), (12, 3)], strict=True):
        rows = given.matrix[:10_000, :36].astype("float32").reshape(-1, *shape)
        model, data = getattr(fv, kind)(5, **options).fit(rows), torch.tensor(rows)
        twin = getattr(torch_models, TWINS[kind])(untrained(model, rows).weights_)
        train = partial(torch_models.train, twin, data, 1, model.batch_size_, model.learning_rate_)
        yield f"`{kind}.fit`", partial(model.fit, rows), {"PyTorch": train}
        score = {"PyTorch": partial(torch_models.mean_loss, twin, data)}
        yield f"`{kind}.score`", partial(model.score, rows), score
        yield f"`{kind}.transform`", partial(model.transform, rows), {}

    lines = [line.split() for line in given.sentences[:4000]]
    model = fv.WindowLM(DIM, min_count=1, **options).fit(lines)
    start = untrained(model, lines)
    sampling = start.vectors_.counts, model.negatives, model.dropout
    twin = torch_models.Window(start._weights.arrays(), *sampling)
    data, scored = torch_models.windows(start, lines), torch_models.windows(start, lines[:1000])
    train = partial(torch_models.train, twin, data, 1, model.batch_size, model.learning_rate)
    yield "`WindowLM.fit`", partial(model.fit, lines), {"PyTorch": train}
    score = {"PyTorch": partial(torch_models.mean_loss, twin, scored)}
    yield "`WindowLM.perplexity`", partial(model.perplexity, lines[:1000]), score
    yield "`WindowLM.predict`", partial(model.predict, lines[2][:4]), {}
