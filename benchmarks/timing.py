"""The least time of a call, on a machine that has other work."""

import math
import time
from collections.abc import Callable

BRIEF_SECONDS = 1e-3


class Stopwatch:
    """Other work disturbs the processor's time less than the clock's. But a virtual machine corrects that time in
    steps, which can hide a brief call. Some brief calls always run undisturbed, so those go by the clock."""

    def __init__(self, counter: Callable[[], float] = time.thread_time) -> None:
        self.counter = counter
        self.least_counted = self.least_elapsed = math.inf

    def time(self, call: Callable[[], object], repeats: int = 1) -> float:
        """Returns the seconds that have passed."""
        counted, start = self.counter(), time.perf_counter()
        for _ in range(repeats):
            call()
        elapsed = time.perf_counter() - start
        self.least_counted = min(self.least_counted, self.counter() - counted)
        self.least_elapsed = min(self.least_elapsed, elapsed)
        return elapsed

    def least(self) -> float:
        return self.least_elapsed if self.least_elapsed < BRIEF_SECONDS else self.least_counted


def least_seconds(turns: int, *calls: Callable[[], object]) -> list[float]:
    """Of each call, when they take turns on this thread."""
    watches = [Stopwatch() for _ in calls]
    for _ in range(turns):
        for watch, call in zip(watches, calls, strict=True):
            watch.time(call)
    return [watch.least() for watch in watches]
