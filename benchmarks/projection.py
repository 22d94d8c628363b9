"""A model, not a measurement: one epoch of skip-gram on 100 billion tokens, by machines.

python -m benchmarks.projection

It walks through the steps that the library would plan, and gives each a time from rates that the
suite `rounds` has measured. It first checks itself against that suite's runs on limited links.
"""

from typing import NamedTuple

from benchmarks.rounds import LINKS, link_name
from benchmarks.tables import Rows, markdown, read_results
from fastvec.embed.sgd.dask.plan import MergePlan
from fastvec.embed.sgd.schedule import Schedule

ROW_BYTES = 2 * 448  # of a word in both matrices, with 100 dimensions and their padding
TOKEN_COST = 112 * 42  # multiplications, at skip-gram's defaults
CORES = 16  # of a machine
GAIN_FROM_CORES = 8  # assumed, over one thread


class Job(NamedTuple):
    n_tokens: int
    epochs: int
    n_words: int


WIKIPEDIA = Job(n_tokens=17_000_000, epochs=5, n_words=68_910)
LARGE = Job(n_tokens=100 * 10**9, epochs=1, n_words=3_000_000)


class Machine(NamedTuple):
    n_threads: int
    tokens_a_second: float
    link_bytes_a_second: float
    processor_seconds_a_byte: float  # to send one, receive one and merge, on one core
    seconds_a_task: float  # of the scheduler

    def transfer(self, n_bytes: float) -> float:
        """Return the seconds to send and receive so many. Link and processor do not overlap."""
        return n_bytes * (1 / self.link_bytes_a_second + self.processor_seconds_a_byte)


def project(job: Job, machine: Machine, n: int) -> dict[str, float]:
    """Return the seconds that a job on `n` machines spends in each way."""
    schedule = Schedule(
        n_tokens=job.n_tokens, epochs=job.epochs, token_cost=TOKEN_COST, learning_rate=0.025, seed=0
    )
    plan = MergePlan.for_run(schedule, job.n_words, n, n * machine.n_threads)
    others = (n - 1) / n  # the share of the rows, or of the text, that belongs elsewhere
    model_bytes = job.n_words * ROW_BYTES
    block_merge = machine.transfer(2 * others * plan.rows_per_home * n * ROW_BYTES)
    rounds = [r for e in range(job.epochs) for r in schedule.rounds(e, 0, plan.round_lengths)]
    training = between_steps = 0.0
    for round in rounds:
        steps, merge = plan.steps(round), 0.0
        for number, step in enumerate(steps):
            n_tokens = (step.stop - step.start) * schedule.segment_length / n
            training += n_tokens / machine.tokens_a_second
            between_steps += max(0, merge - n_tokens / machine.tokens_a_second)
            merge = block_merge * len(plan.due_blocks(number, len(steps)))
    # The client sends the model and fetches it, and the workers share it and deal out the text.
    start_and_end = machine.transfer((2 + others) * model_bytes + others * 4 * job.n_tokens / n)
    n_tasks = n * (2 * len(rounds) + 7)
    return {
        "training": training,
        "between steps": between_steps,
        "ending rounds": len(rounds) * machine.transfer(2 * others * model_bytes),
        "outside rounds": start_and_end + n_tasks * machine.seconds_a_task,
    }


def measured_thread_speed() -> float:
    """Return the tokens a second of one of two workers, each of which had a core to itself."""
    run = read_results("rounds")["2 workers"]["contenders"][link_name(0)]
    return WIKIPEDIA.n_tokens * WIKIPEDIA.epochs / 2 / run["training, s"]


def measured_machine(n_threads: int, tokens_a_second: float, megabits: float) -> Machine:
    """Return a machine with the costs of eight workers on unlimited links.

    Both costs are upper bounds: all time that was not spent on something else is charged to them.
    """
    run = read_results("rounds")["8 workers"]["contenders"][link_name(0)]
    return Machine(
        n_threads,
        tokens_a_second,
        link_bytes_a_second=megabits * 1e6 / 8 if megabits else float("inf"),
        processor_seconds_a_byte=run["processor besides training, s"] / (run["MB sent"] * 1e6),
        seconds_a_task=run["outside rounds, s"] / run["tasks"],
    )


def check_table() -> Rows:
    """Compare the model with the runs of two workers."""
    runs = read_results("rounds")["2 workers"]["contenders"]
    speed = measured_thread_speed()
    rows = [["link", "measured, s", "model, s"], ["---", "---:", "---:"]]
    for megabits in LINKS[2]:
        total = sum(project(WIKIPEDIA, measured_machine(1, speed, megabits), 2).values())
        name = link_name(megabits)
        rows.append([name, f"{runs[name]['seconds']:.1f}", f"{total:.1f}"])
    return rows


def projection_table() -> Rows:
    speed = GAIN_FROM_CORES * measured_thread_speed()
    alone = LARGE.n_tokens / speed
    fast, slow = (measured_machine(CORES, speed, megabits) for megabits in (25_000, 1000))
    parts = [f"{name}, s" for name in project(LARGE, fast, 2)]
    rows = [["machines", *parts, "total, s", "speed", "speed at 1 Gbit/s"], ["---:"] * 8]
    rows.append(["1", f"{alone:,.0f}", "", "", "", f"{alone:,.0f}", "", ""])
    for n in 2, 4, 8, 16, 32, 64, 128:
        times = [*project(LARGE, fast, n).values()]
        speeds = [alone / sum(project(LARGE, machine, n).values()) for machine in (fast, slow)]
        cells = [f"{x:,.0f}" for x in (n, *times, sum(times))]
        rows.append([*cells, *(f"{x:.1f}×" for x in speeds)])
    return rows


if __name__ == "__main__":
    print(markdown(check_table()), markdown(projection_table()), sep="\n")
