"""Messages to the `fastvec` logger."""

import sys


def log_info(message: str, *arguments: object) -> None:
    """Log `message % arguments` at the level INFO.

    Importing `logging` takes milliseconds, which a process that only queries vectors would notice.
    A program that has not imported it cannot have asked for these messages, so they are dropped.
    """
    if "logging" in sys.modules:
        import logging

        logging.getLogger("fastvec").info(message, *arguments, stacklevel=2)
