"""All that memory asks of a database. An instance holds the memories of one tenant."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol

from hotset.memory.catalog import Ids, Outline
from hotset.memory.embedding import Vectors
from hotset.memory.records import Hit, MemoryRecord, Shelf


class Changes(NamedTuple):
    revision: int
    outlines: Sequence[Outline]
    """In the order of their ids."""
    complete: bool
    """These are all there are, because something was forgotten since the revision asked for."""


class Storage(Protocol):
    """Records wait in an inbox until they are indexed as passages (see `passages.split`).

    Passage ids are positive, grow within a shelf, and are never used twice. Any method may be
    called from any thread, and other processes may be writing. Failures raise `StoreError`.
    """

    def append(self, records: Iterable[MemoryRecord], *, count_repeats: bool = True) -> None:
        """Put all or none in the inbox, safe from the death of this process on return."""
        ...

    def index(self, limit: int) -> int:
        """Move up to `limit` records, oldest first, out of the inbox. Returns how many.

        A repeat merges (`MemoryRecord.repeated`). A summary whose original is gone is dropped.
        A record that is added again takes its trace away.
        """
        ...

    def unembedded(self, model: str, limit: int, shelf: Shelf | None) -> list[tuple[int, str]]:
        """The id and text of passages that still want a vector, oldest first."""
        ...

    def save_vectors(self, model: str, ids: Sequence[int], vectors: Vectors) -> None:
        """A passage that was forgotten meanwhile gets none."""
        ...

    def changes(self, shelf: Shelf, since: int) -> Changes:
        """The passages that were added or repeated after revision `since`."""
        ...

    def matching(self, shelf: Shelf, term: str) -> Ids:
        """The passages that have this term, or another with its stem."""
        ...

    def nearest(self, shelf: Shelf, model: str, vector: Vectors, count: int) -> tuple[Ids, Vectors]:
        """The closest passages and their cosines, in any order."""
        ...

    def vectors(self, model: str, ids: Sequence[int]) -> dict[int, Vectors]: ...

    def hits(self, ids: Sequence[int]) -> dict[int, Hit]:
        """The passages that still exist, unscored, with their id as `position`."""
        ...

    def get(self, id: str) -> MemoryRecord | None: ...

    def records(
        self, shelf: Shelf, *, newest_first: bool = False, source: str | None = None
    ) -> Iterator[MemoryRecord]:
        """In the order they were added, or else by their time."""
        ...

    def set_expiry(self, id: str, expires: float | None) -> None: ...

    def expired(self, now: float) -> list[tuple[str, int]]:
        """The record's id and its own, for each passage of every shelf whose time is up."""
        ...

    def scopes(self) -> list[str]:
        """Those that hold anything."""
        ...

    def forget(self, ids: Collection[str], *, scrub: bool = True) -> int:
        """Erase these, and their summaries and originals, everywhere. Returns how many went.

        Each leaves its `MemoryRecord.trace`. Without `scrub`, their bytes may stay on disk.
        """
        ...

    def has_trace(self, trace: int) -> bool: ...

    def close(self) -> None: ...
