"""Writes that are made ready outside a transaction, so that the store is held only to run them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from hotset.store.sql import Store


class Batch:
    """Stands in for a transaction, for statements whose order does not matter."""

    def __init__(self) -> None:
        self._rows: dict[str, list[Sequence[Any]]] = defaultdict(list)

    def execute(self, query: str, parameters: Sequence[Any] = (), /) -> Iterable[Any]:
        self._rows[query].append(parameters)
        return ()

    def executemany(self, query: str, rows: Iterable[Sequence[Any]], /) -> None:
        self._rows[query] += rows

    def commit(self, store: Store) -> bool:
        with store.transaction(write=True) as sql:
            for query, rows in self._rows.items():
                if len(rows) == 1:
                    sql.execute(query, rows[0])
                else:
                    sql.executemany(query, rows)
        return True
