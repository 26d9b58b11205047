"""Measuring other processes on Linux, and showing the results."""

import ctypes
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table

QUIET_SECONDS = 0.015
SETTLE_SECONDS = 5


@dataclass
class Figure:
    interface: str
    feature: str
    size: str
    unit: str
    ours: float
    peer: str = ""
    theirs: float | None = None


@contextmanager
def pinned(core: int) -> Iterator[None]:
    """This thread, and the processes that it starts, to one of the cores that it may use."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {sorted(cores)[core]})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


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


def report(figures: Iterable[Figure]) -> None:
    """The ratio is hotset's figure over the peer's."""

    def spelt(value: float) -> str:
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"

    table = Table("Interface", "Feature", "Size", "Unit", box=box.MARKDOWN)
    for column in ("hotset", "Peer", "Its figure", "Ratio"):
        table.add_column(column, justify="left" if column == "Peer" else "right")
    for f in figures:
        beside = (f.peer, spelt(f.theirs), spelt(f.ours / f.theirs)) if f.theirs else ()
        table.add_row(f.interface, f.feature, f.size, f.unit, spelt(f.ours), *beside)
    Console(width=180).print(table)
