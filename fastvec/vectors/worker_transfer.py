"""Sends what came from a file to a worker process as a reference to that file.

Any other pickle may outlive the file, or leave the machine, and so holds the data.
"""

import os
import weakref
from contextlib import suppress
from types import FrameType
from typing import IO

from fastvec.core.state import State
from fastvec.io.container import FileVersion, read_state
from fastvec.io.streams import is_regular_file

# The modules that pickle messages for `multiprocessing`, `concurrent.futures` and joblib's workers.
# Registering with their picklers would mean importing them in every process that opens a file.
WORKER_PICKLERS = ("multiprocessing.reduction", "loky.backend.reduction")
# The fields of a file's stamp that renaming and chmod keep: inode, size and time of writing.
CONTENT_FIELDS = slice(3)


class OpenFile:
    """Keeps a file open, since it may be replaced or deleted while a message waits in a queue."""

    def __init__(self, path: str) -> None:
        self._descriptor = os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self._descriptor)

    @property
    def path(self) -> str:
        """A path that, on Linux, leads other processes to the file while this object lives."""
        return f"/proc/{os.getpid()}/fd/{self._descriptor}"


def local_version(name: str, file: IO[bytes]) -> FileVersion | None:
    """Return the version of an open file, if it is a plain one that others can map by name."""
    return FileVersion.of(name, file) if is_regular_file(file) and os.path.isfile(name) else None


def is_for_a_worker(caller: FrameType | None) -> bool:
    """Return whether the frame that asks for a pickle sends it to a process on this machine."""
    # loky pickles through cloudpickle, whose frames lie in between.
    while caller and "cloudpickle" in caller.f_globals.get("__name__", ""):
        caller = caller.f_back
    return caller is not None and caller.f_globals.get("__name__", "").endswith(WORKER_PICKLERS)


def read_sent_file(source: FileVersion, descriptor_path: str) -> State:
    """Map the version of a file that was sent, by its own path or the sender's `OpenFile.path`."""
    for path in source.path, descriptor_path:
        with suppress(OSError):
            # A closed descriptor's number may have gone to a pipe, and opening that could block.
            if os.stat(path).st_ino != source.stamp[0]:
                continue
            with open(path, "rb") as file:
                if FileVersion.of(path, file).stamp[CONTENT_FIELDS] == source.stamp[CONTENT_FIELDS]:
                    return read_state(file)[1]
    raise ValueError(f"{source.path} has changed since a reference to it was sent")
