"""The tests of memory on SQLite, run again on PostgreSQL, and what only it has."""

import inspect

import pytest

from hotset import Memory
from hotset.errors import ForeignStore
from hotset.memory.postgres import PostgresStorage
from hotset.store import open_store
from tests.full.team.servers import run
from tests.memory import test_durability, test_facts, test_search, test_upkeep
from tests.memory.conftest import embedder, memory, plain  # noqa: F401

_OF_FILES = ("file", "kill_9")
globals().update(
    (name, test)
    for module in (test_durability, test_facts, test_search, test_upkeep)
    for name, test in vars(module).items()
    if name.startswith("test_")
    and {"memory", "plain", "path"} & set(inspect.signature(test).parameters)
    and not any(word in name for word in _OF_FILES)
)


@pytest.fixture
def path(url):
    return url


def test_tenants_share_no_memory_even_in_one_scope(path, embedder):  # noqa: F811
    store = open_store(path)
    ana, ben = (Memory(PostgresStorage(store.for_tenant(n)), embedder=embedder) for n in "ab")
    secret = ana.add("The dog is called Rex")
    assert ana.search("pet")

    assert not (ben.search("pet dog") or ben.get(secret) or ben.scopes() or ben.forget(secret))
    assert ben.add("The dog is called Rex") == secret
    assert ben.forget(secret) == 1
    assert ana.get(secret).count == 1
    ana.close(), ben.close()


def test_what_is_forgotten_is_in_no_table(memory, path):  # noqa: F811
    original = memory.add("secret dog \0 " * 500, source="a \0 source", tier="archive")
    summary = memory.add("In short, a dog", origin=original)
    assert memory.search("pet")[0].id == summary
    assert memory.get(original).text == "secret dog \0 " * 500

    assert memory.forget(summary) == 2
    for table in ("inbox", "shelves", "records", "passages", "vectors"):
        assert run(path, f"SELECT * FROM hotset.memory_{table}") == []


def test_a_newer_memory_is_refused_by_name(plain, path):  # noqa: F811
    plain.add("A fact")
    run(path, "UPDATE hotset.formats SET version = 99 WHERE part = 'memory'")
    with Memory(path, embedder=None) as later, pytest.raises(ForeignStore, match="format 99"):
        later.add("Another")
