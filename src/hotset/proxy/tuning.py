"""Settings for a whole process that is a proxy. docs/results.md has what each one gains."""

import ctypes
import platform
import sys

SWITCH_SECONDS = 0.0005
_M_ARENA_MAX = -8


def tune_process() -> None:
    """For a command to call, before it starts any thread."""
    # Beside a busy thread, the event loop waits this long after each of its reads and writes.
    sys.setswitchinterval(SWITCH_SECONDS)
    if platform.libc_ver()[0] == "glibc":
        # Only one thread runs at a time, and an arena for each would keep what each has freed.
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
