"""The outer loop of SGD: epochs of rounds, with progress, checkpoints and checks for divergence."""

from collections.abc import Callable

import numpy as np

from fastvec.core.logging import log_info
from fastvec.core.progress import Progress, progress_bar
from fastvec.core.threads import reusing_threads
from fastvec.embed.checkpoint import TrainingRun
from fastvec.embed.sgd.engine import Engine
from fastvec.embed.sgd.schedule import Schedule
from fastvec.embed.trainer import check_not_diverged, check_not_worse
from fastvec.vectors.vectors import Vectors

PROBE_NOISE = 20  # in nats: some ten standard deviations of the loss of one prediction


def train_epochs(
    engine: Engine,
    schedule: Schedule,
    run: TrainingRun,
    *,
    matrices: dict[str, np.ndarray],
    current_vectors: Callable[[], Vectors],
    progress: Progress,
) -> None:
    """Train the rounds that `run` has yet to do, and raise if training diverges.

    `matrices` are all the weights, by their names in a checkpoint; "inputs" and "outputs" are the
    engine's. `current_vectors` makes the vectors that the run's callback is given.
    """
    learning_rate = schedule.learning_rate
    log_info(
        "training: epochs=%d, learning_rate=%g, %s",
        schedule.epochs,
        learning_rate,
        engine.description,
    )

    def add_totals_to_run(*, update_matrices: bool) -> None:
        run.totals += engine.take_totals(update_matrices=update_matrices)
        if update_matrices:
            check_not_diverged(learning_rate, *matrices.values())

    def count_tokens(n_segments: int) -> int:
        return n_segments * schedule.n_tokens // schedule.n_segments

    if run.start_loss is None:
        run.start_loss, _ = _probe_loss(engine, schedule)
    n_tokens = schedule.epochs * schedule.n_tokens
    with progress_bar(progress, "training", n_tokens, "words") as bar, reusing_threads():
        bar.update(len(run.losses) * schedule.n_tokens + count_tokens(run.position))
        for epoch in range(len(run.losses), schedule.epochs):
            for round in schedule.rounds(epoch, run.position, engine.round_lengths):
                loss, n_predictions = engine.train(round)
                # The first rows are the most used, so they show a divergence first.
                check_not_diverged(learning_rate, matrices["inputs"][0], matrices["outputs"][0])
                bar.set_postfix_str(f"loss {loss / max(n_predictions, 1):.3f}", refresh=False)
                bar.update(count_tokens(round.stop) - count_tokens(round.start))
                run.position = round.stop
                if run.save_is_due:
                    add_totals_to_run(update_matrices=True)
                    run.save(matrices)
            add_totals_to_run(
                update_matrices=run.reads_weights_each_epoch or epoch == schedule.epochs - 1
            )
            if run.end_epoch(matrices, current_vectors):
                break
    end_loss, noise = _probe_loss(engine, schedule)
    check_not_worse(learning_rate, run.start_loss, end_loss, slack=noise)


def _probe_loss(engine: Engine, schedule: Schedule) -> tuple[float, float]:
    """Return the mean loss on a sample of the text, and how far chance alone may move that mean."""
    engine.train(schedule.probe_round)
    loss, n_predictions = engine.take_totals(update_matrices=False)
    n_predictions = max(n_predictions, 1)
    return loss / n_predictions, PROBE_NOISE / np.sqrt(n_predictions)
