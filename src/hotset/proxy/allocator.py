"""Settings for glibc's allocator, whose defaults suit neither large bodies nor many threads."""

import ctypes
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8
KEPT_BYTES = 16 * 2**20
REUSED_BYTES = 4 * 2**20


def tune() -> None:
    if platform.libc_ver()[0] != "glibc":
        return
    mallopt = ctypes.CDLL(None).mallopt
    # Otherwise each body's memory goes back to the system, and is faulted in again page by page.
    mallopt(_MMAP_THRESHOLD, REUSED_BYTES)
    mallopt(_TRIM_THRESHOLD, KEPT_BYTES)
    # Only one thread runs at a time, and an arena for each would keep what each has freed.
    mallopt(_ARENA_MAX, 1)
