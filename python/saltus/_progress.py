"""How work is run: on how many threads, and with what shown meanwhile."""

import sys
import time
from collections.abc import Callable
from typing import Any

WIDTH = 30


class Attendant:
    """Takes the keywords that every function has out of `options`. In a terminal or a notebook it shows a bar."""

    def __init__(self, task: str, options: dict[str, Any]) -> None:
        self.task, self.began, self.is_drawn = task, time.monotonic(), False
        self.threads, self.is_wanted = options.pop("threads", None), options.pop("progress", None)
        if self.threads is not None and not (isinstance(self.threads, int) and 1 <= self.threads <= 1024):
            raise ValueError(f"threads must be a whole number from 1 to 1024, not {self.threads!r}")
        if options.pop("device", "cpu") != "cpu":
            raise ValueError("device must be 'cpu' here; only fit, predict, score and simulate take 'cuda'")

    def __enter__(self) -> tuple[int | None, Callable[[float], None]]:
        return self.threads, self.show

    def __exit__(self, *_: object) -> None:
        if self.is_drawn:
            print("\r" + " " * (len(self.task) + WIDTH + 8), end="\r", file=sys.stderr, flush=True)

    def show(self, done: float) -> None:
        if self.is_wanted is None:
            self.is_wanted = "ipykernel" in sys.modules or sys.stderr is not None and sys.stderr.isatty()
        if self.is_wanted and time.monotonic() - self.began > 0.3:
            self.is_drawn = True
            print(
                f"\r{self.task} {'█' * round(WIDTH * done):·<{WIDTH}} {done:4.0%}", end="", file=sys.stderr, flush=True
            )
