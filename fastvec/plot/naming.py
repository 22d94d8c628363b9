"""Names for groups of texts or of words: their distinctive terms, or their central words."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np
from scipy import sparse
from scipy.special import rel_entr

from fastvec.core.patterns import lazy_pattern
from fastvec.linalg.norms import l2_normalize
from fastvec.text.corpus.corpus import Corpus
from fastvec.text.stop_words import english_stop_words

MAX_TERMS = 3
MAX_NAME_LENGTH = 36  # characters, past which no further term is added
MAX_PHRASE_WORDS = 4  # a longer run of words is a quotation or a signature
N_CANDIDATES = 40  # words of a group that are considered for its name
N_EXAMPLES = 10  # texts in which a term's usual spelling is looked up
MIN_SCORE_SHARE = 0.15  # of the first term's score, which a second needs; a third needs twice that
MIN_LIFT = 1.8  # how many times as common a word must be in a group as elsewhere
MIN_PHRASE_SHARE = 0.6  # of a term's occurrences, which must have the same word beside them
SMOOTHING = 0.015  # added to both shares of a word, so that one in few of the texts scores little
# A word of a name starts with a letter, and is no contraction. One letter is enough only in the
# scripts of East Asia.
WORD = lazy_pattern(r"[^\W\d_][^']{1,24}|[^\W\d_\x00-\u2fff]")
SUFFIX = lazy_pattern("(?<=...)(ing|ed|es|e|s)$")
# Changes to scikit-learn's English stop words, among which are some nouns and verbs.
NOT_STOP_WORDS = "amount bill cry detail empty fill fire front interest mill name system top"
MORE_STOP_WORDS = "did does got just like really said say thanks think use used using writes wrote"
# The stop words that may start or end a phrase, as in "De Niro" and "top up".
LEADING_PARTICLES = {"de", "not", "no"}
TRAILING_PARTICLES = {"up", "down", "out", "off"}


class Name(NamedTuple):
    """The terms that name a group, and the words that they use up."""

    terms: list[str]
    stems: frozenset[str]


class Group(NamedTuple):
    """The points of a region that is to be named."""

    rows: np.ndarray
    cells: np.ndarray  # the number of the small part of the map in which each lies
    taken: frozenset[str]  # the stems in the names of the regions around it, which it must avoid


class Namer(Protocol):
    """What `find_regions` needs to know of the things on a map."""

    def similarities(self, groups: Sequence[np.ndarray]) -> np.ndarray:
        """Return the cosine between the contents of each two groups of rows."""

    def names(self, groups: Sequence[Group]) -> list[Name]:
        """Return a name for each group of a level. It has no terms if nothing stands out."""


class _Marks(NamedTuple):
    """The words that are more common in a group of texts than elsewhere."""

    words: np.ndarray
    scores: np.ndarray
    is_sure: np.ndarray  # whether the difference is beyond chance


class TextNamer:
    """Names a group of texts by words that many of them have, and that few other texts have."""

    def __init__(self, corpus: Corpus, texts: Sequence[str], stop_words: Iterable[str]) -> None:
        self._texts = texts
        self._words = list(map(str, corpus.keys))
        self._ids = np.asarray(corpus.ids)  # -1 follows each text that has words
        self._starts = corpus._offsets
        self.has_words = np.diff(self._starts) > 0
        self._banned = {str(word).lower() for word in stop_words}
        self._stop_words = english_stop_words().difference(NOT_STOP_WORDS.split())
        self._stop_words |= {*MORE_STOP_WORDS.split(), *self._banned}

        # The keys go by falling count, so those that occur twice come first.
        n_repeated = np.count_nonzero(corpus.counts > 1)
        is_term = np.zeros(len(self._words) + 1, bool)
        is_term[:n_repeated] = [
            word not in self._stop_words and WORD.fullmatch(word) is not None
            for word in self._words[:n_repeated]
        ]
        places = np.flatnonzero(is_term[self._ids])
        entries = np.ones(len(places), bool), self._ids[places], places.searchsorted(self._starts)
        # Transposing sorts the entries in linear time, after which repeats are merged quickly.
        by_word = sparse.csr_array(entries, (len(texts), max(1, n_repeated))).tocsc()
        by_word.sum_duplicates()
        self._has_word = by_word.tocsr()
        self._n_texts_with = np.diff(by_word.indptr)
        # A text with many words gives each less weight, or a few long ones would name a group.
        self._weights = np.diff(self._has_word.indptr).clip(1) ** -0.5
        self._word_weights = self._weights @ by_word
        self._total_weight = self._word_weights.sum()
        # Chance seldom gives any of the words a log-likelihood ratio above this.
        self._least_evidence = 1 + np.log(1 + is_term.sum())

    def similarities(self, groups: Sequence[np.ndarray]) -> np.ndarray:
        """Return the cosines between the groups' scores for their words."""
        marks = list(map(self._find_marks, groups))
        words, scores, _ = map(np.concatenate, zip(*marks, strict=True))
        starts = np.cumsum([0] + [len(mark.words) for mark in marks])
        profiles = sparse.csr_array((scores, words, starts), (len(groups), len(self._word_weights)))
        products = (profiles @ profiles.T).toarray()
        norms = np.sqrt(products.diagonal()).clip(1e-12)
        return products / norms / norms[:, None]

    def names(self, groups: Sequence[Group]) -> list[Name]:
        """Name the groups by their words' scores, with two discounts.

        A word counts less where another group has a better claim to it, and less if it is in only
        a corner of the group, as a film's title is in a region of its genre.
        """
        marks = [self._find_marks(group.rows) for group in groups]
        best_scores = np.zeros(len(self._word_weights))
        for words, scores, is_sure in marks:
            np.maximum.at(best_scores, words[is_sure], scores[is_sure])
        names: list[Name] = []
        for group, (words, scores, is_sure) in zip(groups, marks, strict=True):
            best = np.flatnonzero(is_sure)[np.argsort(-scores[is_sure], kind="stable")]
            words, scores = words[best[:N_CANDIDATES]], scores[best[:N_CANDIDATES]]
            scores *= np.sqrt(scores / best_scores[words] * self._count_cells(group, words))
            best = np.argsort(-scores, kind="stable")
            compose = partial(self._compose, group.rows, words[best], scores[best])
            name = compose(group.taken)
            if len(name.terms) > 1 and any(name.stems <= other.stems for other in names):
                # It would repeat a larger group's name, so it keeps only its first term.
                first_stems = set(map(stem, re.findall(r"\w+", name.terms[0])))
                name = compose(group.taken | (name.stems - first_stems))
            names.append(name)
        return names

    def _count_cells(self, group: Group, words: np.ndarray) -> np.ndarray:
        """Return for each word the number of the group's cells in which it occurs."""
        texts, columns = self._has_word[group.rows][:, words].nonzero()
        is_in_cell = np.zeros((len(words), group.cells.max() + 1), bool)
        is_in_cell[columns, group.cells[texts]] = True
        return is_in_cell.sum(axis=1)

    def _find_marks(self, rows: np.ndarray) -> _Marks:
        """Score a word by `p log(p / q)`, for its shares of the texts in a group and outside it.

        `q` allows for the texts' lengths, or every common word would mark a group of long ones.
        """
        starts = self._has_word.indptr
        lengths = starts[rows + 1] - starts[rows]
        found = self._has_word.indices[_ranges(starts[rows], lengths)]
        counts = np.bincount(found)
        words = np.flatnonzero(counts > 1)
        weights = np.repeat(self._weights[rows], lengths)
        group_weight = self._weights[rows].sum()
        inside = np.bincount(found, weights)[words]
        odds = weights.sum() / max(1e-9, self._total_weight - weights.sum())
        p = inside / group_weight
        q = (self._word_weights[words] - inside).clip(0) * odds / group_weight

        n_inside = counts[words]
        n_all = self._n_texts_with[words]
        share = len(found) / max(1, starts[-1])
        evidence = rel_entr(n_inside, n_all * share)
        evidence += rel_entr(n_all - n_inside, n_all * (1 - share))
        # Few texts cannot give such evidence. For them it is enough that most have the word, and
        # that most texts with the word are among them.
        is_sure = (evidence > self._least_evidence) | (2 * n_inside > np.maximum(len(rows), n_all))
        is_mark = p > MIN_LIFT * q
        # The last factor keeps back words that are common everywhere, as "film" is in reviews.
        scores = p * np.log((p + SMOOTHING) / (q + SMOOTHING)) / (1 + 10 * n_all / len(self._texts))
        return _Marks(words[is_mark], scores[is_mark], is_sure[is_mark])

    def _compose(
        self, rows: np.ndarray, words: np.ndarray, scores: np.ndarray, taken: frozenset[str]
    ) -> Name:
        """Return the first few of the words, each grown into the phrase that it is mostly in."""
        places = _ranges(self._starts[rows], self._starts[rows + 1] - self._starts[rows])
        tokens = self._ids[places]
        terms: list[str] = []
        stems: set[str] = set()
        first_score = 0.0
        for word, score in zip(words, scores, strict=True):
            if score < len(terms) * MIN_SCORE_SHARE * first_score or len(terms) == MAX_TERMS:
                break
            if stem(self._words[word]) in taken | stems:
                continue
            phrase, phrase_places = self._grow_phrase(word, places[tokens == word])
            new_stems = set(map(stem, filter(self._is_content, phrase)))
            if new_stems & stems:
                continue
            term = self._usual_spelling(phrase, phrase_places)
            if not _has_room(terms, term):
                break
            terms.append(term)
            stems |= new_stems
            first_score = first_score or score
        return Name(terms, frozenset(stems))

    def _is_content(self, word: str) -> bool:
        return word not in self._stop_words and "'" not in word

    def _grow_phrase(self, word: int, places: np.ndarray) -> tuple[list[str], np.ndarray]:
        """Add the words that usually stand beside a word. Also return places of the phrase."""
        before: list[str] = []
        after: list[str] = []
        n_needed = max(3, MIN_PHRASE_SHARE * len(places))
        for side, step in (after, 1), (before, -1):
            while len(before) + len(after) < MAX_PHRASE_WORDS:
                beside = self._ids[places + step * (len(side) + 1)]
                neighbors, counts = np.unique(beside, return_counts=True)
                neighbor = neighbors[counts.argmax()]
                if neighbor < 0 or counts.max() < n_needed or self._words[neighbor] in self._banned:
                    break
                places = places[beside == neighbor]
                side.append(self._words[neighbor])
        if len(before) + len(after) == MAX_PHRASE_WORDS:
            return [self._words[word]], places
        while before and not (self._is_content(before[-1]) or before[-1] in LEADING_PARTICLES):
            before.pop()
        while after and not (self._is_content(after[-1]) or after[-1] in TRAILING_PARTICLES):
            after.pop()
        return [*reversed(before), self._words[word], *after], places

    def _usual_spelling(self, phrase: list[str], places: np.ndarray) -> str:
        """Return a phrase with the capitals and hyphens that the texts give it."""
        joined = r"[-\s./&]{0,3}".join(f"(?i:{re.escape(word)})" for word in phrase)
        pattern = re.compile(f"(?<![A-Za-z]){joined}(?![A-Za-z])")
        rows = np.unique(self._starts.searchsorted(places, "right") - 1)
        examples = [self._texts[row] for row in rows[:: 1 + len(rows) // N_EXAMPLES]]
        with_capitals = [text for text in examples if not text.islower()]
        matches = filter(None, map(pattern.search, with_capitals or examples))
        forms = Counter(" ".join(match[0].split()) for match in matches)
        # A common word has capitals too in a heading or a new sentence, so lower case counts more.
        return max(forms, key=lambda x: forms[x] * (1 + x.islower()), default=" ".join(phrase))


class WordNamer:
    """Names a group of words by those nearest to its mean, of which the earlier are preferred."""

    def __init__(self, words: Sequence[str], matrix: np.ndarray) -> None:
        self._words = words
        unit_rows = l2_normalize(matrix)
        self._rows = l2_normalize(unit_rows - unit_rows.mean(axis=0))

    def similarities(self, groups: Sequence[np.ndarray]) -> np.ndarray:
        means = l2_normalize(np.array([self._rows[rows].sum(axis=0) for rows in groups]))
        return means @ means.T

    def names(self, groups: Sequence[Group]) -> list[Name]:
        return [self._name(group.rows, group.taken) for group in groups]

    def _name(self, rows: np.ndarray, taken: frozenset[str]) -> Name:
        members = self._rows[rows]
        cosines = members @ l2_normalize(members.sum(axis=0))
        # Vocabularies go by falling count, and a common word makes a better name than a rare one.
        scores = cosines - 0.04 * np.log1p(np.arange(len(rows)))
        terms: dict[str, str] = {}
        for row in rows[np.argsort(-scores)[:N_CANDIDATES]]:
            word = self._words[row]
            if word and stem(word) not in taken and _has_room(list(terms.values()), word):
                terms.setdefault(stem(word), word)
        return Name(list(terms.values()), frozenset(terms))


def _has_room(terms: list[str], term: str) -> bool:
    """Return whether a name with these terms can take one more."""
    is_short = len(", ".join([*terms, term])) <= MAX_NAME_LENGTH
    return not terms or (len(terms) < MAX_TERMS and is_short)


def stem(word: str) -> str:
    """Return a rough stem, which is enough to keep "zombie" and "zombies" out of one name."""
    return SUFFIX.sub("", word.lower())[:5] if word.isalpha() else word


def _ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Return the ranges of integers with these starts and lengths, one after another."""
    return np.arange(lengths.sum()) + np.repeat(starts + lengths - np.cumsum(lengths), lengths)
