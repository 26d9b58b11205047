"""Applies the store's retention limits behind a running proxy."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from math import inf
from threading import Event, Thread

from hotset.errors import StoreError
from hotset.manager import Manager
from hotset.store import Store

log = logging.getLogger("hotset")

FIRST_SECONDS = 5.0
EVERY_SECONDS = 600.0
REST = 4
"""After each step it rests this many times as long, so that requests find the store free."""
QUIET_SECONDS = 900
REWRITE_SECONDS = 86_400
"""The file is written afresh at most this often, and only after a quiet spell."""


@contextmanager
def sweeper(manager: Manager) -> Iterator[None]:
    stop = Event()
    thread = Thread(target=_Sweeper(manager, stop).run, name="hotset-sweeper", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        # A remote store may have stopped answering.
        thread.join(1 if manager.store.remote else None)


class _Sweeper:
    def __init__(self, manager: Manager, stop: Event):
        self.manager, self.stop = manager, stop
        self.fitted, self.erased, self.rewritten = True, False, -inf

    def run(self) -> None:
        delay = FIRST_SECONDS
        while not self.stop.wait(delay):
            delay = EVERY_SECONDS
            try:
                self._sweep()
            except StoreError as error:
                log.warning("Old conversations were not removed: %s.", error)

    def _sweep(self) -> None:
        from hotset.store import upkeep
        from hotset.store.erase import last_active

        now = self.manager.clock()
        with upkeep.apart(self.manager.store) as store, store.alone("sweep") as ours:
            views = [store.for_tenant(name) for name in store.tenants()] if ours else []
            latest = max((at for view in views for at in last_active(view).values()), default=0)
            quiet = now - latest > QUIET_SECONDS
            if self.erased and quiet and now - self.rewritten > REWRITE_SECONDS:
                # A request ends it early, and it waits for the next quiet spell.
                with suppress(StoreError):
                    upkeep.rewrite(self.manager.store, self.stop.is_set)
                    self.erased, self.rewritten = not upkeep.scrub(store), now
            fits = [self._trim(view, now) for view in views if not self.stop.is_set()]
        if self.fitted and not all(fits):
            log.warning("The store is past retention_mb, but live conversations need it all.")
        self.fitted = all(fits)

    def _trim(self, store: Store, now: float) -> bool:
        """Each tenant has the limits to itself. False if this one is left past its size."""
        from hotset.store import retention, upkeep
        from hotset.store.erase import last_active

        days, megabytes = self.manager.settings.retention_days, self.manager.settings.retention_mb
        active, began = last_active(store), time.monotonic()
        for _ in retention.sweeping(store, now, days, megabytes):
            if self.stop.wait(REST * (time.monotonic() - began)):
                return True
            began = time.monotonic()
        self.erased |= not active.keys() <= last_active(store).keys()
        return upkeep.size(store) <= megabytes * 2**20
