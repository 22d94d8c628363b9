"""A progress bar in a terminal or notebook, and silence in a pipe."""

import sys
from typing import Any, Literal

from fastvec.core.validation import check_choice

Progress = bool | Literal["auto"]


class SilentBar:
    """A progress bar that shows nothing, so that a quiet run does not import tqdm."""

    def __enter__(self) -> "SilentBar":
        return self

    def __exit__(self, *exception: object) -> None:
        pass

    def update(self, n: float) -> None:
        """Ignore `n` more units of finished work."""

    def set_postfix_str(self, text: str, refresh: bool = True) -> None:
        """Ignore the text that would follow the bar."""


def progress_bar(progress: Progress, label: str, total: int | None, unit: str) -> Any:
    """Return a tqdm bar that counts up to `total` units, or a `SilentBar`, for a `with` block.

    With `progress="auto"`, the bar is shown in a notebook or if standard error is a terminal.
    """
    check_choice("progress", progress, ["auto", True, False])
    if progress == "auto":
        progress = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if not progress:
        return SilentBar()
    from tqdm.std import TqdmDefaultWriteLock, tqdm

    class Bar(tqdm):
        monitor_interval = 0  # No monitor thread, which would outlive the call.

    # Use a lock for threads alone. tqdm's usual one also spans processes, and making it would fix
    # the start method of `multiprocessing`.
    Bar.set_lock(TqdmDefaultWriteLock.th_lock)

    return Bar(desc=label, total=total, unit=f" {unit}", unit_scale=True, dynamic_ncols=True)
