"""Scores the frequent candidates, and keeps those above a threshold as phrases."""

cimport cython
from libc.math cimport log
from libc.stdint cimport int32_t
from libc.stdlib cimport free

from common.buffers cimport Buffer, append, as_bytes
from common.simd cimport prefetch
from phrases.candidates cimport (
    BATCH,
    Candidate,
    TextView,
    check_range,
    list_candidates,
    phrase_key,
    table_key,
    view_text,
    word_at,
)

include "phrases/hash_table.pxi"

ctypedef struct ScoredCandidate:
    Candidate candidate  # with its `phrase_key` in place of its hash
    double score

cdef object SCORED_DTYPE = np.dtype(
    [("key", "u8"), ("first", "i8"), ("last", "i8"), ("count", "i8"), ("score", "f8")]
)


@cython.final
cdef class AmbiguousCounts(HashTable):
    """The count of each frequent key that arose from several pairs of end words, or as a word."""

    def __init__(self, entries):
        """`entries` are rows of `(key, count)`, as `CandidateCounter.take_frequent` gives them."""
        HashTable.__init__(self, 4 * len(entries))  # Most look-ups miss, and should do so at once.
        self.add_entries(entries)


@cython.final
cdef class Scorer:
    """Collects the distinct candidates that score above a threshold. Each thread needs its own."""

    cdef object hashed_text  # keeps the arrays of `text` alive
    cdef TextView text
    cdef HashTable seen
    cdef const int64_t[::1] word_counts
    cdef bint npmi
    cdef double scale, min_count, threshold
    cdef Buffer phrases  # of `ScoredCandidate`

    def __init__(
        self, hashed_text, word_counts, *, bint npmi, double scale, double min_count,
        double threshold,
    ):
        """`scale` is the number of tokens for `npmi`, or else of distinct words and candidates."""
        self.hashed_text = hashed_text
        self.text = view_text(hashed_text)
        self.word_counts = word_counts
        self.seen = HashTable(0)
        self.npmi = npmi
        self.scale = scale
        self.min_count = min_count
        self.threshold = threshold
        if self.word_counts.shape[0] != self.text.n_words:
            raise ValueError("there must be a count for each word")

    def __dealloc__(self):
        free(self.phrases.data)

    cdef inline double score(self, double pair, double first, double last) noexcept nogil:
        """Return the score of a candidate, from its count and those of its first and last word."""
        if not self.npmi:  # Mikolov et al. 2013, equation 6
            return (pair - self.min_count) / (first * last) * self.scale
        pair /= self.scale
        first /= self.scale
        last /= self.scale
        return log(pair / (first * last)) / -log(pair)  # Bouma 2009

    cdef int score_batch(self, const Candidate* batch, int n) except -1 nogil:
        """Score `n` counted candidates, and add the new ones above the threshold to `phrases`."""
        cdef const int32_t* ids = self.text.ids
        cdef ScoredCandidate[BATCH] passed
        cdef Candidate* candidate
        cdef int i
        cdef int n_passed = 0
        for i in range(n):
            prefetch(&self.word_counts[ids[batch[i].first]])
            prefetch(&self.word_counts[ids[batch[i].last]])
        for i in range(n):
            passed[n_passed].candidate = batch[i]
            passed[n_passed].score = self.score(
                batch[i].count,
                self.word_counts[ids[batch[i].first]],
                self.word_counts[ids[batch[i].last]],
            )
            n_passed += passed[n_passed].score > self.threshold
        for i in range(n_passed):
            candidate = &passed[i].candidate
            candidate.hash = phrase_key(
                candidate.hash,
                word_at(&self.text, candidate.first).length,
                word_at(&self.text, candidate.last).length,
            )
            prefetch(self.seen.home_slot(candidate.hash))
        for i in range(n_passed):
            if self.seen.add(passed[i].candidate.hash, 1):
                append(&self.phrases, passed + i, sizeof(ScoredCandidate))
        return 0

    def score_candidates(self, const int64_t[:, ::1] rows):
        """Score the unambiguous candidates that a `CandidateCounter` found in this text."""
        cdef const Candidate* candidates = <const Candidate*>&rows[0, 0]
        cdef Py_ssize_t i
        cdef Py_ssize_t n = rows.shape[0]
        if rows.shape[1] * sizeof(int64_t) != sizeof(Candidate):
            raise ValueError("the rows are not candidates")
        for i in range(n):
            check_range(&self.text, candidates[i].first, candidates[i].last)
            check_range(&self.text, candidates[i].last, candidates[i].last + 1)
        with nogil:
            for i in range((n + BATCH - 1) // BATCH):
                self.score_batch(candidates + i * BATCH, min(BATCH, n - i * BATCH))

    def score_ambiguous(self, AmbiguousCounts counts not None, Py_ssize_t start, Py_ssize_t stop):
        """Scan a range of the text, and score each candidate whose key is in `counts`."""
        cdef Candidate[BATCH] batch
        cdef int i, n_listed, n_found
        check_range(&self.text, start, stop)
        with nogil:
            while start < stop:
                n_listed = list_candidates(&self.text, &start, stop, self.text.n_ids, batch)
                for i in range(n_listed):
                    prefetch(counts.home_slot(table_key(batch[i].hash)))
                n_found = 0
                for i in range(n_listed):
                    batch[n_found] = batch[i]
                    batch[n_found].count = counts.probe(table_key(batch[i].hash)).value
                    n_found += batch[n_found].count > 0
                self.score_batch(batch, n_found)

    def result(self):
        """Return a record for each phrase: its key, first and last position, count and score."""
        return np.frombuffer(as_bytes(&self.phrases), SCORED_DTYPE)
