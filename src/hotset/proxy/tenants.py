"""A manager for each tenant. They share a database, and nothing that is looked up in it."""

from hotset.base.paths import data_dir
from hotset.base.settings import Settings
from hotset.session import Manager
from hotset.store import Store
from hotset.store.sql import DEFAULT_TENANT
from hotset.wire.reader import Reader


def managers_for(settings: Settings, store: Store) -> dict[str, Manager]:
    """By name. The default tenant is whoever has the proxy's own token, or needs none."""
    each = {DEFAULT_TENANT: settings} | {t.name: settings.of(t) for t in settings.tenants}
    reader = Reader()
    return {name: _manager(own, store.for_tenant(name), reader) for name, own in each.items()}


def _manager(settings: Settings, store: Store, reader: Reader) -> Manager:
    remembering = None
    if settings.remembers and (store.remote or store.tenant):
        from hotset.memory import Memory
        from hotset.session.remembering import Remembering

        if store.remote:
            from hotset.memory.postgres import PostgresStorage
            from hotset.store.postgres import PostgresStore

            assert isinstance(store, PostgresStore)
            memory = Memory(PostgresStorage(store))
        else:
            memory = Memory(data_dir() / f"memory-{store.tenant}.db")
        remembering = Remembering(memory)
    return Manager(settings, store, reader=reader.for_tenant(store.tenant), remembering=remembering)
