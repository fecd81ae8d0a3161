"""How far a long call has come, on a terminal or in a notebook."""

import sys
import time
from typing import Self

_DELAY, _INTERVAL, _WIDTH = 2.0, 0.2, 30


class Progress:
    """One line that is written over. Quick calls show none, and neither do logs."""

    def __init__(self, title: str) -> None:
        self.title, self.started, self.line = title, time.monotonic(), ""
        self.watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        self.due = self.started + _DELAY

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.erase()

    def show(self, share: float) -> None:
        if not self.watched or (now := time.monotonic()) < self.due or share <= 0:
            return
        self.due = now + _INTERVAL
        left = round((now - self.started) * max(0, 1 - share) / share)
        bar = ("#" * int(share * _WIDTH)).ljust(_WIDTH, ".")
        self._write(f"{self.title} [{bar}] {share:4.0%}, {left // 60}:{left % 60:02} left")

    def erase(self) -> None:
        if self.line:
            self._write("")

    def _write(self, line: str) -> None:
        # A notebook knows no code for erasing a line, so spaces cover the old one.
        print(f"\r{line.ljust(len(self.line))}", end="" if line else "\r", file=sys.stderr, flush=True)
        self.line = line
