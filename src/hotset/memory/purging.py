"""What a store's conversations have left in long-term memory."""

from collections.abc import Collection, Iterator

from hotset.base.paths import data_dir
from hotset.memory.memory import Memory
from hotset.store import Store


def memories_beside(store: Store) -> Iterator[Memory]:
    """Those that exist, whether or not the setting is on today."""
    file = data_dir() / (f"memory-{store.tenant}.db" if store.tenant else "memory.db")
    if file.exists():
        with Memory(file, embedder=None) as memory:
            yield memory
    if store.remote:
        from hotset.memory.postgres import PostgresStorage
        from hotset.store.postgres import PostgresStore

        assert isinstance(store, PostgresStore)
        with store.transaction() as sql:
            made = list(sql.execute("SELECT 1 FROM formats WHERE part = 'memory'"))
        if made:
            with Memory(PostgresStorage(store), embedder=None) as memory:
                yield memory


def left_by(conversations: Collection[str], store: Store, memory: Memory) -> list[str]:
    """Their ids. Results are known only by their refs, so the store must still have those."""
    names, query = (
        set(conversations),
        "SELECT ref FROM blocks WHERE tenant = ? AND conversation = ?",
    )
    sources = names | {ref for name in names for (ref,) in store.rows(query, name)}
    records = memory.records(scope=memory.scopes(), tier="all") if names else ()
    return [record.id for record in records if record.thread in names or record.source in sources]
