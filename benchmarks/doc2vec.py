"""Doc2Vec beside gensim's. Both start from lists of tokens, and both infer on threads."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import fastvec as fv
from benchmarks.harness import Case, Figures, Setup, measure, timed
from benchmarks.quality.documents import ARCHITECTURES, GENSIM_DEFAULTS, fit_gensim, labelled


def run_gensim(data: Path, name: str, options: dict[str, Any]) -> Figures:
    documents = labelled(data, name)
    with timed("gensim.models.doc2vec") as figures:
        model = fit_gensim(documents.train, options)
    # Threads are faster on long texts, and slower on short ones. The faster way counts.
    sample, seconds = documents.test[::20], {}
    for n_threads in {1, options["n_jobs"]}:
        with ThreadPoolExecutor(n_threads) as pool, timed() as trial:
            list(pool.map(model.infer_vector, sample))
        seconds[n_threads] = trial["seconds"]
    with ThreadPoolExecutor(min(seconds, key=seconds.__getitem__)) as pool, timed() as inference:
        inferred = np.array(list(pool.map(model.infer_vector, documents.test)))
    figures["texts a second"] = len(inferred) / inference["seconds"]
    return figures | documents.score(model.dv.vectors, inferred)


def run_fastvec(data: Path, name: str, options: dict[str, Any]) -> Figures:
    documents = labelled(data, name)
    with timed("fastvec.embed.doc2vec.doc2vec") as figures:
        model = fv.Doc2Vec(**options, progress=False).fit(documents.train)
    with timed() as inference:
        inferred = model.transform(documents.test)
    figures["texts a second"] = len(inferred) / inference["seconds"]
    return figures | documents.score(model.documents_.matrix, inferred)


def compare(setup: Setup, name: str, architecture: str) -> dict[str, Figures]:
    own = ARCHITECTURES[architecture] | {"n_jobs": setup.threads, "random_state": None}
    equal = GENSIM_DEFAULTS | own
    ours = partial(measure, run_fastvec, setup.data, name, repeats=setup.repeats)
    return {
        "gensim": measure(run_gensim, setup.data, name, equal),
        "fastvec": ours(equal),
        "fastvec's defaults": ours(own),
    }


CASES: dict[str, Case] = {
    f"{name}, {architecture}": partial(compare, name=name, architecture=architecture)
    for name in ("newsgroups", "reviews", "banking")
    for architecture in ARCHITECTURES
    if architecture != "DBOW with words" or name == "newsgroups"
}
