"""Child processes that never outlive their parent."""

import ctypes
import os
import signal
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

_PR_SET_PDEATHSIG = 1
# Looked up now, because the loader is not safe to use between fork and exec.
_prctl = ctypes.CDLL(None).prctl


def die_with_parent(how: int = signal.SIGKILL) -> None:
    """Have Linux signal this process when the thread that started it ends, however it ends."""
    _prctl(_PR_SET_PDEATHSIG, how)


@contextmanager
def child_process(command: Sequence[str], grace: float = 10, **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    """Run `command` in a group of its own. On leaving, interrupt the group, and kill it after `grace` seconds."""
    farewell = partial(die_with_parent, signal.SIGTERM)
    process = subprocess.Popen(
        command, start_new_session=True, stdin=subprocess.DEVNULL, preexec_fn=farewell, **options
    )
    try:
        yield process
    finally:
        try:
            with suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.killpg(process.pid, signal.SIGINT)
                process.wait(grace)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
