"""A model, not a measurement: one epoch of skip-gram on 100 billion tokens, by machines.

python -m benchmarks.projection
"""

from fastvec.embed.sgd.dask import MAX_ROUND_JOBS_PER_ACTOR, MAX_ROUND_TOKENS
from fastvec.embed.sgd.schedule import Schedule
from fastvec.embed.sgd.sharded import round_lengths_for_merging

TOKENS, WORDS, ROW_BYTES, COST = 100e9, 3e6, 448, 112 * 42
TOKENS_A_SECOND = 30e6  # on one machine: as measured on 16 cores
SCANNED_A_SECOND = 2e9  # tokens that a machine passes over, to find its own
TASK_SECONDS = 5e-4  # of the scheduler


def distinct_words(n_tokens: float) -> float:
    """Heaps' law, through the 45,000 words in a million tokens of the benchmark's Wikipedia."""
    return min(WORDS, n_tokens, 45_000 * (n_tokens / 1e6) ** 0.6)


def project(n: int, link_bytes: float) -> list[float]:
    """Return the rounds, and the seconds of training, transfer and scheduling."""
    schedule = Schedule(
        n_tokens=int(TOKENS), epochs=1, token_cost=COST, learning_rate=0.025, seed=0
    )
    lengths = round_lengths_for_merging(
        schedule, n, max_tokens=MAX_ROUND_TOKENS, max_jobs=MAX_ROUND_JOBS_PER_ACTOR * n
    )
    rounds = schedule.rounds(0, 0, lengths)
    sizes = [(round.stop - round.start) * schedule.segment_length for round in rounds]
    received = sum(4 * size + 2 * ROW_BYTES * distinct_words(size) for size in sizes) * (n - 1) / n
    training = TOKENS / n / TOKENS_A_SECOND + TOKENS / SCANNED_A_SECOND
    return [len(sizes), training, received / link_bytes, len(sizes) * (n + 1) ** 2 * TASK_SECONDS]


if __name__ == "__main__":
    print(f"one machine: {TOKENS / TOKENS_A_SECOND:,.0f} s")
    for n in 2, 4, 8, 16, 32, 64:
        n_rounds, *seconds = project(n, 25e9 / 8)
        print("|", " | ".join(f"{x:,.0f}" for x in [n, n_rounds, *seconds, sum(seconds)]), "|")
