"""Applies the store's retention limits behind a running proxy."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event, Thread

from hotset.errors import StoreError
from hotset.manager import Manager

log = logging.getLogger("hotset")

FIRST_SECONDS = 5.0
EVERY_SECONDS = 600.0
REST = 4
"""After each step it rests this many times as long, so that requests find the store free."""


@contextmanager
def sweeper(manager: Manager) -> Iterator[None]:
    stop = Event()
    thread = Thread(target=_run, args=(manager, stop), name="hotset-sweeper", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def _run(manager: Manager, stop: Event) -> None:
    delay, fitted = FIRST_SECONDS, True
    while not stop.wait(delay):
        try:
            fits = _sweep(manager, stop)
        except StoreError as error:
            log.warning("Old conversations were not removed: %s.", error)
        else:
            if fitted and not fits:
                log.warning("The store is past retention_mb, but live conversations need it all.")
            fitted = fits
        delay = EVERY_SECONDS


def _sweep(manager: Manager, stop: Event) -> bool:
    from hotset.store import retention, upkeep

    days, megabytes = manager.settings.retention_days, manager.settings.retention_mb
    with upkeep.apart(manager.store) as store:
        began = time.monotonic()
        for _ in retention.sweeping(store, manager.clock(), days, megabytes):
            if stop.wait(REST * (time.monotonic() - began)):
                return True
            began = time.monotonic()
        return upkeep.size(store) <= megabytes * 2**20
