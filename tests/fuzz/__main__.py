"""Feed damaged files to a reader, and report all but clear refusals.

    python -m tests.fuzz fv --seconds 600
    python -m tests.fuzz fv --first 1234 --cases 1 --keep folder

A case is fixed by its number. Cases run in a child process, so that a crash is just a finding.
"""

import argparse
import faulthandler
import mmap
import os
import random
import resource
import signal
import sys
import tempfile
import time
import traceback
import warnings
from contextlib import contextmanager
from pathlib import Path

import numpy as np

import fastvec
from tests.fuzz.mutations import mutate_bytes, mutate_container, sometimes_packed
from tests.fuzz.pickles import mutate_pickle
from tests.fuzz.static_models import mutate_model_file
from tests.fuzz.targets import TARGETS
from tests.helpers import cap_memory

MAX_SECONDS = 10  # of processor time for a case
MAX_MEMORY = 1 << 30
LOADING_MODULES = "loading.py", "base/saving.py", "embed/checkpoint.py"
MUTATORS = {
    "fv": mutate_container,
    "indexes": mutate_container,
    "gensim": mutate_pickle,
    "static_models": mutate_model_file,
}
NUMBER, N_OPENED, N_FINDINGS = range(3)


def is_clear(error):
    """A `ValueError` is. After loading, so are a few others, if fastvec raised them on purpose."""
    frames = traceback.extract_tb(error.__traceback__)
    if any(frame.filename.endswith(LOADING_MODULES) for frame in frames):
        return isinstance(error, ValueError)
    place = frames[-1]
    is_ours = place.filename.startswith(fastvec.__path__[0]) and place.line.startswith("raise ")
    is_ours |= place.filename.endswith(".pyx") and not isinstance(error, MemoryError)
    return isinstance(error, ValueError) or (
        is_ours and isinstance(error, TypeError | KeyError | MemoryError)
    )


class Campaign:
    """A run of numbered cases against one target, which goes on after a case has crashed."""

    def __init__(self, options, folder):
        self.options, self.path = options, folder / "case"
        self.seeds, self.seen = TARGETS[options.target](folder), set()
        self.counters = np.frombuffer(mmap.mmap(-1, 24), np.int64)  # shared with the child
        self.counters[NUMBER], self.start = options.first, time.monotonic()

    def is_over(self):
        n_cases = self.counters[NUMBER] - self.options.first
        return n_cases >= self.options.cases or time.monotonic() - self.start > self.options.seconds

    def run(self):
        """Run the cases in a child process, and start another after each crash."""
        while not self.is_over():
            if (child := os.fork()) == 0:
                self.run_cases()
                os._exit(0)
            if status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]):
                self.report(signal.strsignal(-status) if status < 0 else f"exit status {status}")
                self.counters[NUMBER] += 1

    def run_cases(self):
        """Run cases until the campaign is over, under limits on memory and time."""
        cap_memory(MAX_MEMORY)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        for timer in signal.SIGPROF, signal.SIGALRM:  # print the stack, and then die
            faulthandler.register(timer, chain=True)
        while not self.is_over():
            signal.setitimer(signal.ITIMER_PROF, MAX_SECONDS)
            signal.alarm(10 * MAX_SECONDS)  # a deadlock takes no processor time
            self.run_case(random.Random(int(self.counters[NUMBER])))
            self.counters[NUMBER] += 1

    def run_case(self, rng):
        """Damage one seed file, open it, and make each call that its target yields."""
        data, use = rng.choice(self.seeds)
        mutate = MUTATORS.get(self.options.target, mutate_bytes)
        data = sometimes_packed(mutate(data, rng), rng)
        self.path.unlink(missing_ok=True)  # the last one may still be mapped
        self.path.write_bytes(data)
        with self.reporting_unclear_errors():
            for call in use(self.path, rng):
                with self.reporting_unclear_errors():
                    call()
            self.counters[N_OPENED] += 1

    @contextmanager
    def reporting_unclear_errors(self):
        """Swallow any error, and report it once for its place unless it is a clear refusal."""
        try:
            yield
        except Exception as error:
            if not is_clear(error):
                frames = traceback.extract_tb(error.__traceback__)
                kind = type(error), *((frame.filename, frame.lineno) for frame in frames[-2:])
                if kind not in self.seen:
                    self.seen.add(kind)
                    self.report("".join(traceback.format_exception(error, limit=-3)))

    def report(self, finding):
        self.counters[N_FINDINGS] += 1
        print(f"case {self.counters[NUMBER]}: {finding}", flush=True)
        if self.options.keep:
            name = f"{self.options.target}-{self.counters[NUMBER]}"
            (self.options.keep / name).write_bytes(self.path.read_bytes())


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("--first", type=int, default=0, help="the number of the first case")
    parser.add_argument("--cases", type=int, default=sys.maxsize)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--keep", type=Path, help="a folder for the files that gave findings")
    options = parser.parse_args(arguments)
    warnings.simplefilter("ignore")  # damaged numbers may overflow
    with tempfile.TemporaryDirectory() as folder:
        campaign = Campaign(options, Path(folder))
        campaign.run()
    number, n_opened, n_findings = campaign.counters
    print(
        f"{options.target}: {number - options.first} cases in "
        f"{time.monotonic() - campaign.start:.0f} s, {n_opened} opened, {n_findings} findings"
    )
    return bool(n_findings)


if __name__ == "__main__":
    sys.exit(main())
