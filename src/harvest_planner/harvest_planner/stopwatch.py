"""Time spent computing, by the clock and by the processor."""

import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager


class Stopwatch:
    def __init__(self) -> None:
        self.wall = self.cpu = 0.0

    def running(self) -> AbstractContextManager[None]:
        return self._counting(1)

    def paused(self) -> AbstractContextManager[None]:
        """For waits within `running`."""
        return self._counting(-1)

    @contextmanager
    def _counting(self, sign: int) -> Iterator[None]:
        wall, cpu = time.monotonic(), time.thread_time()
        try:
            yield
        finally:
            self.wall += sign * (time.monotonic() - wall)
            self.cpu += sign * (time.thread_time() - cpu)
