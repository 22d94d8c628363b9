"""Chooses the options of GloVe that are "auto".

From the PPMI, a few short steps sharpen the analogies. Longer or further ones fit the counts
better, but lose what the PPMI knew of the pairs that never occur, and so the words' similarities.
"""

from fastvec.core.state import State

CLASSIC = {"start": "random", "window": 10, "x_max": 100, "epochs": 15, "learning_rate": 0.6}
X_MAX = 10
# These are for a large vocabulary. The rows of a smaller one have fewer pairs and are more damped,
# so they get up to `MAX_EFFORT` times the epochs, and its square root times the rate.
EPOCHS = 3
LEARNING_RATE = 0.03
LARGE_VOCABULARY = 20_000
MAX_EFFORT = 5
# A small text needs the further pairs of a wide window, and can afford them.
WINDOW_RANGE = 10, 20
WINDOW_BUDGET = 50_000_000  # tokens times the window


def choose_options(starts_from_ppmi: bool, n_words: int, n_tokens: int | None = None) -> State:
    """Return a value for each option that may be "auto". `n_tokens` is None for given counts."""
    if not starts_from_ppmi:
        return CLASSIC
    effort = min(max(LARGE_VOCABULARY / max(n_words, 1), 1), MAX_EFFORT)
    narrowest, widest = WINDOW_RANGE
    affordable = WINDOW_BUDGET // n_tokens if n_tokens else narrowest
    return {
        "start": "ppmi",
        "window": min(max(affordable, narrowest), widest),
        "x_max": X_MAX,
        "epochs": round(EPOCHS * effort),
        "learning_rate": round(LEARNING_RATE * effort**0.5, 3),
    }
