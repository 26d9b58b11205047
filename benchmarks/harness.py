"""Measuring other processes on Linux, and showing the results."""

import ctypes
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table

QUIET_SECONDS = 0.015
SETTLE_SECONDS = 5


def resident_mb(pid: int) -> float:
    pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    return round(pages * os.sysconf("SC_PAGE_SIZE") / 1e6, 1)


def cpu_seconds(pid: int) -> float:
    """Over all of the process's threads, and finer than the ticks that /proc counts."""
    clock = ctypes.c_int()
    if failure := ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise OSError(failure, os.strerror(failure))
    return time.clock_gettime(clock.value)


def settle(pid: int) -> None:
    """Wait out work that a process does behind its reply, which would slow whoever is next."""
    deadline = time.monotonic() + SETTLE_SECONDS
    while time.monotonic() < deadline:
        before = cpu_seconds(pid)
        time.sleep(QUIET_SECONDS)
        if cpu_seconds(pid) - before < QUIET_SECONDS / 20:
            return


def in_turns(entrants: Sequence, rounds: int) -> Iterator[tuple]:
    """Each round with each entrant. The order rotates, so that drift falls on all alike."""
    for number in range(rounds):
        for offset in range(len(entrants)):
            yield number, entrants[(number + offset) % len(entrants)]


def show(title: str, columns: Sequence[str], rows: Iterable[Sequence]) -> None:
    table = Table(*columns, title=title, box=box.MARKDOWN)
    for row in rows:
        table.add_row(*(f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in row))
    Console(width=120).print(table)
