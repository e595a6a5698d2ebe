"""Progress bars."""

import sys
import time
from typing import Any

_DELAY = 2.0


class Progress:
    """A tqdm bar as a context. With `show=None` it appears only once the work has lasted two seconds."""

    def __init__(self, description: str, show: bool | None, unit: str = "it") -> None:
        self._options: dict[str, Any] = {
            "desc": description,
            "unit": unit,
            "leave": bool(show),
            "miniters": 0,
        }
        self._due = {True: 0.0, False: float("inf"), None: time.monotonic() + _DELAY}[show]
        self._total: int | None = None
        self._done = 0
        self._bar: Any = None

    def update(self, steps: int = 1) -> None:
        self._done += steps
        if self._bar is not None:
            self._bar.update(steps)
        elif time.monotonic() >= self._due:
            from tqdm import tqdm

            watched = sys.stderr.isatty() or "ipykernel" in sys.modules  # a log file gets few lines
            pause = 0.25 if watched else 10
            self._bar = tqdm(total=self._total, initial=self._done, mininterval=pause, **self._options)

    def reset(self, total: int) -> None:
        """Begin a new count."""
        self._total, self._done = total, 0
        if self._bar is not None:
            self._bar.reset(total)

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None:
            self._bar.close()
