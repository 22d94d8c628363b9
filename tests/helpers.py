import os
import resource
import subprocess
import sys
import textwrap

import numpy as np

N_TOPICS, TOPIC_WORDS = 8, 12


def topic_lines(n_lines=2000, length=12, seed=0):
    """Each line draws its words from one topic; word `t3w5` belongs to topic 3."""
    rng = np.random.default_rng(seed)
    return [
        [f"t{topic}w{word}" for word in rng.integers(TOPIC_WORDS, size=length)]
        for topic in rng.integers(N_TOPICS, size=n_lines)
    ]


def prose_lines(n_lines=3000, seed=0):
    """Sentences with word order, each on one topic. Noun `dnb` and verb `dvk` are of topic `d`."""
    rng = np.random.default_rng(seed)

    def word(topic, kind):
        return f"{'abcdefgh'[topic]}{kind}{'abcdefghijkl'[rng.integers(TOPIC_WORDS)]}"

    def clause(topic):
        article = rng.choice(["the", "the", "a"])
        adverb = ["often"] * rng.integers(2)
        return [article, word(topic, "n"), *adverb, word(topic, "v"), "of", word(topic, "n")]

    return [[*clause(t), "and", *clause(t)] for t in rng.integers(N_TOPICS, size=n_lines)]


def topic_purity(vectors):
    """The share of each word's five neighbours that are of its own topic."""
    near = [(key, other) for key in vectors for other, _ in vectors.most_similar(key, 5)]
    return np.mean([key[:2] == other[:2] for key, other in near])


def lines_of(corpus):
    """Return a corpus as a list of tokens for each line."""
    lines = [[]]
    for word in corpus.ids:
        lines.append([]) if word < 0 else lines[-1].append(corpus.keys[word])
    return lines[:-1]


def run_python(code, **environment):
    """Run code in a new Python process with these variables set, and return what it prints."""
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def cap_memory(n_bytes):
    """Let this process map only `n_bytes` more. Outside Linux this does nothing."""
    if os.path.exists("/proc/self/statm"):
        with open("/proc/self/statm") as file:
            limit = int(file.read().split()[0]) * resource.getpagesize() + n_bytes
        resource.setrlimit(resource.RLIMIT_AS, (limit, limit))


def unit_rows(matrix):
    """Return rows scaled to length 1, in float64. A row of zeros stays as it is."""
    matrix = np.asarray(matrix, np.float64)
    lengths = np.linalg.norm(matrix, axis=-1, keepdims=True)
    return matrix / np.where(lengths, lengths, 1)


def finite_gradient(function, point, step=1e-5):
    """Return the gradient of a function at `point`, by central differences."""
    gradient = np.zeros_like(point)
    for index in np.ndindex(point.shape):
        shift = np.zeros_like(point)
        shift[index] = step
        gradient[index] = (function(point + shift) - function(point - shift)) / (2 * step)
    return gradient


def assert_same_neighbors(ours, theirs):
    """Check that two lists of `(key, score)` have the same keys, and nearly the same scores."""
    assert [key for key, _ in ours] == [key for key, _ in theirs]
    np.testing.assert_allclose([x for _, x in ours], [x for _, x in theirs], rtol=1e-4, atol=1e-4)
