"""Show where the serial time of a case goes, by region and by line. Nothing is recorded."""

import argparse
import fnmatch
from functools import partial
from pathlib import Path

from benchmarks.serial_share import CALLS, N_THREADS, check_projection
from benchmarks.serial_share.work_span import profile


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.serial_share", description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds wiki.txt")
    parser.add_argument("pattern", help=f"matches any of {list(CALLS)}".replace("%", "%%"))
    parser.add_argument("--threads", type=int, nargs="+", default=[N_THREADS])
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--rows", type=int, default=15, help="of regions, and of lines")
    parser.add_argument("--check", action="store_true", help="compare with the time on the clock")
    args = parser.parse_args()
    for name in fnmatch.filter(CALLS, args.pattern):
        print(name, flush=True)
        for n in args.threads:
            if args.check:
                print(check_projection(name, args.data, n, args.repeats), flush=True)
            else:
                result = profile(partial(CALLS[name], args.data), n, args.repeats)
                print(result.report(args.rows), flush=True)


if __name__ == "__main__":
    main()
