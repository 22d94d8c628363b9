"""A progress bar in a terminal or notebook, and silence in a pipe."""

import sys
from typing import Any, Literal

from fastvec.core.validation import check_choice

Progress = bool | Literal["auto"]


class SilentBar:
    """Stands in for a bar, so that a quiet run does not import tqdm."""

    def __enter__(self) -> "SilentBar":
        return self

    def __exit__(self, *exception: object) -> None:
        pass

    def update(self, n: float) -> None:
        pass

    def set_postfix_str(self, text: str, refresh: bool = True) -> None:
        pass


def progress_bar(progress: Progress, label: str, total: int | None, unit: str) -> Any:
    check_choice("progress", progress, ["auto", True, False])
    if progress == "auto":
        progress = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if not progress:
        return SilentBar()
    from tqdm.std import TqdmDefaultWriteLock, tqdm

    class Bar(tqdm):
        monitor_interval = 0  # its thread would outlive the call

    # tqdm's usual lock also spans processes, and making it would fix their start method.
    Bar.set_lock(TqdmDefaultWriteLock.th_lock)

    return Bar(desc=label, total=total, unit=f" {unit}", unit_scale=True, dynamic_ncols=True)
