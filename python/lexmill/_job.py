"""The threads and the progress bar of one long call."""

import operator
import sys
from typing import Any

MAX_THREADS = 4096


class Job:
    """The engine reads `threads`, and calls `report` ten times a second."""

    __slots__ = ("_bar", "_progress", "_stage", "threads")

    def __init__(self, threads: int | None = None, progress: bool | None = None) -> None:
        if threads is None:
            loading = sys.modules.get("torch.utils.data")
            threads = 1 if loading and loading.get_worker_info() else None
        elif not 1 <= operator.index(threads) <= MAX_THREADS:
            raise ValueError(
                f"threads must be between 1 and {MAX_THREADS}, or None for every CPU, not {threads}"
            )
        self.threads = threads
        self._progress = progress
        self._bar: Any = None

    def __enter__(self) -> Job:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def report(self, stage: str, unit: str, done: int, total: int | None) -> None:
        if self._progress is None:
            self._progress = "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
        if not self._progress or not stage:
            return
        if self._bar is None or stage != self._stage:
            from tqdm.auto import tqdm

            class Bar(tqdm):  # type: ignore[type-arg]
                # tqdm's monitor thread would outlive the call, and make a later fork unsafe.
                monitor_interval = 0

            self.__exit__()
            self._stage: str = stage
            self._bar = Bar(
                desc=stage, unit=f" {unit}", total=total, unit_scale=True, leave=False, initial=done
            )
        self._bar.update(done - self._bar.n)
