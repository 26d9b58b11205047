"""Applies the store's retention limits behind a running proxy."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from math import inf
from threading import Event, Thread
from typing import Protocol

from hotset.base.settings import Settings
from hotset.errors import StoreError
from hotset.store import Store

log = logging.getLogger("hotset")

FIRST_SECONDS = 5.0
EVERY_SECONDS = 600.0
REST = 4
"""After each step it rests this many times as long, so that requests find the store free."""
RETRY_SECONDS = 30.0
QUIET_SECONDS = 300
"""For each gigabyte, before the file is written afresh. Part of that cannot give way."""
REWRITE_SECONDS = 7_200
"""For each gigabyte, between two such writings, to spare the disk."""


class Owner(Protocol):
    """Whoever has the store open."""

    settings: Settings
    store: Store

    @property
    def clock(self) -> Callable[[], float]: ...


@contextmanager
def sweeper(owner: Owner) -> Iterator[None]:
    stop = Event()
    thread = Thread(target=_Sweeper(owner, stop).run, name="hotset-sweeper", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        # A remote store may have stopped answering.
        thread.join(1 if owner.store.remote else None)


class _Sweeper:
    def __init__(self, owner: Owner, stop: Event):
        self.owner, self.stop = owner, stop
        self.fitted, self.rewritten = True, -inf

    def run(self) -> None:
        delay, swept = FIRST_SECONDS, -inf
        while not self.stop.wait(delay):
            try:
                if time.monotonic() - swept >= EVERY_SECONDS:
                    swept = time.monotonic()
                    self._sweep()
                delay = EVERY_SECONDS if self._rewrite() else min(RETRY_SECONDS, EVERY_SECONDS)
            except StoreError as error:
                delay = EVERY_SECONDS
                log.warning("Old conversations were not removed: %s.", error)

    def _rewrite(self) -> bool:
        """Clears the file of stray copies of what was erased. False while that is still to do."""
        from hotset.store import upkeep
        from hotset.store.erase import last_active

        now = self.owner.clock()
        with upkeep.apart(self.owner.store) as store:
            if not upkeep.rewrite_owed(store):
                return True
            views = [store.for_tenant(name) for name in store.tenants()]
            latest = max((at for view in views for at in last_active(view).values()), default=0)
            gigabytes = upkeep.file_size(store) / 2**30
            quiet = now - latest > QUIET_SECONDS * gigabytes
            if quiet and now - self.rewritten > REWRITE_SECONDS * gigabytes:
                # A request ends it early, and it waits for the next quiet spell.
                with suppress(StoreError):
                    upkeep.rewrite_if_owed(self.owner.store, self.stop.is_set)
                    self.rewritten = now
            return not upkeep.rewrite_owed(store)

    def _sweep(self) -> None:
        from hotset.store import upkeep

        now = self.owner.clock()
        with upkeep.apart(self.owner.store) as store, store.alone("sweep") as ours:
            views = [store.for_tenant(name) for name in store.tenants()] if ours else []
            fits = [self._trim(view, now) for view in views if not self.stop.is_set()]
        if self.fitted and not all(fits):
            log.warning("The store is past retention_mb, but live conversations need it all.")
        self.fitted = all(fits)

    def _trim(self, store: Store, now: float) -> bool:
        """Each tenant has the limits to itself. False if this one is left past its size."""
        from hotset.store import retention, upkeep

        days, megabytes = self.owner.settings.retention_days, self.owner.settings.retention_mb
        began = time.monotonic()
        for _ in retention.sweeping(store, now, days, megabytes):
            if self.stop.wait(REST * (time.monotonic() - began)):
                return True
            began = time.monotonic()
        return upkeep.size(store) <= megabytes * 2**20
