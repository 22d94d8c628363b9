"""The regions of `plot.documents`, beside scikit-learn's k-means on LSA, named by class TF-IDF.

The peer clusters in 100 dimensions, and so need not fit its clusters into a plane.
"""

import re
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

import fastvec as fv
from benchmarks.quality.comparison import Case, Scores
from benchmarks.quality.labelled import Labelled, planted, public_set
from benchmarks.quality.setup import Setup

Groups = list[tuple[Sequence[str], np.ndarray]]
"""The terms and the rows of each named group of texts."""


def our_groups(picture: fv.plot.Picture) -> Groups:
    return [(x.name.split(", "), x.rows) for x in picture.regions if x.level == 0]


def peer_groups(texts: list[str], n_groups: int, seed: int) -> Groups:
    from sklearn.cluster import KMeans
    from sklearn.decomposition import TruncatedSVD
    from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
    from sklearn.preprocessing import normalize

    vectorizer = CountVectorizer(stop_words="english", min_df=2)
    counts = vectorizer.fit_transform(text.replace("<br />", " ") for text in texts)
    svd = TruncatedSVD(min(100, counts.shape[1] - 1), random_state=seed)
    rows = normalize(svd.fit_transform(TfidfTransformer(sublinear_tf=True).fit_transform(counts)))
    clusters = KMeans(n_groups, random_state=seed).fit_predict(rows)
    members = [np.flatnonzero(clusters == cluster) for cluster in np.unique(clusters)]
    sums = np.vstack([np.asarray(counts[group].sum(axis=0)) for group in members])
    scores = sums * np.log1p(sums.sum(axis=1).mean() / sums.sum(axis=0))
    terms = vectorizer.get_feature_names_out()[np.argsort(-scores)[:, :3]]
    return list(zip(terms, members, strict=True))


def score_groups(groups: Groups, texts: list[str], labels: Sequence[Any]) -> Scores:
    """Return two shares of all texts, in which a text outside every named group counts as wrong.

    "purity" is the share that have the commonest label of their group. "name gap" is the share
    that hold a term of their group's name, less the share of other groups' texts that do.
    """
    classes = np.unique(labels, return_inverse=True)[1]
    sample = np.arange(0, len(texts), 1 + len(texts) // 3000)
    n_pure = 0
    gap = 0.0
    for terms, rows in groups:
        n_pure += np.bincount(classes[rows]).max()
        pattern = re.compile(rf"\b(?:{'|'.join(re.escape(term.lower()) for term in terms)})\b")
        inside, outside = (
            np.mean([pattern.search(texts[row].lower()) is not None for row in part])
            for part in (rows, np.setdiff1d(sample, rows))
        )
        gap += len(rows) * (inside - outside)
    return {"purity": float(n_pure / len(texts)), "name gap": float(gap / len(texts))}


def region_case(source: Callable[[], Labelled], n_regions: int, in_ci: bool = False) -> Case:
    data = cache(source)

    def ours(seed: int, threads: int) -> Scores:
        texts, labels = data()[:2]
        picture = fv.plot.documents(texts, n_regions=n_regions, random_state=seed, n_jobs=threads)
        return score_groups(our_groups(picture), texts, labels)

    def peer(seed: int) -> Scores:
        texts, labels = data()[:2]
        return score_groups(peer_groups(texts, n_regions, seed), texts, labels)

    return Case(ours, peer, resolution=0.03, in_ci=in_ci)


def cases(setup: Setup) -> dict[str, Case]:
    def sample(name: str, n: int) -> Labelled:
        return public_set(setup.data, name).sample(n)

    found = {
        "120 texts on 4 topics": region_case(partial(planted, 120, 4, signal=0.4), 4, in_ci=True),
        "8 topics": region_case(partial(planted, 2000, 8, signal=0.4), 8),
        "8 faint topics": region_case(partial(planted, 2000, 8), 8),
        "30 uneven topics": region_case(partial(planted, 5000, 30, signal=0.4, skew=1), 30),
        "texts of 5 words": region_case(partial(planted, 5000, 8, length=5, signal=0.6), 8),
        "texts of 1,000 words": region_case(partial(planted, 400, 8, length=1000), 8),
    }
    for name in "newsgroups", "banking", "languages":
        for n, n_regions in (300, 8), (3000, 27):
            found[f"{n} texts of {name}"] = region_case(partial(sample, name, n), n_regions)
    return found
