"""A database of each format that was ever written is still read, and its conversations go on."""

import json
import lzma

import pytest

from hotset import Memory
from hotset.memory.sqlite import FORMAT as MEMORY_FORMAT
from hotset.store.sql import FORMAT_VERSION
from hotset.store.timeline import timeline
from hotset.store.totals import totals
from tests.control.desk import Desk
from tests.providers import Provider
from tests.store.formats import FACT, FOLDER


def unpacked(name, folder):
    (folder / name).write_bytes(lzma.decompress((FOLDER / f"{name}.xz").read_bytes()))
    return folder / name


def check_that_it_goes_on(store, facts):
    """All that it held is there, and each conversation goes on with its words and hidden round."""
    options = {"store": str(store), "budget": facts["budget"]}
    with Provider() as provider, Desk(provider, retention_days=1e6, **options) as desk:
        assert totals(desk.store)["total"].items() >= facts["total"].items()
        for api, known in facts["conversations"].items():
            assert desk.store.original(known["ref"], api).text == known["text"]
            assert known["ref"] in [b.ref for b in timeline(desk.store, api).blocks if b.steered]
            scene = desk.begin(api, api=api)
            scene.agent.history = known["history"]
            scene.ask()
            assert scene.seen.tokens <= facts["budget"] and known["text"] in scene.seen.text
            assert all(text in known["sent"] for text in scene.seen.texts("user"))
            assert any('"lines": "1-5"' in text for text in [*scene.seen.texts("call")])
            scene.agent.say("And now?")
            assert scene.recall(ref=known["ref"]) == known["text"]


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_an_old_store_is_read_and_its_conversations_go_on(version, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    facts = json.loads(unpacked(f"store-{version}.json", tmp_path).read_text())

    check_that_it_goes_on(unpacked(f"store-{version}.db", tmp_path), facts)


@pytest.mark.parametrize("version", range(1, MEMORY_FORMAT + 1))
def test_an_old_memory_is_searched(version, tmp_path):
    with Memory(unpacked(f"memory-{version}.db", tmp_path), embedder=None) as memory:
        assert [(hit.text, hit.source) for hit in memory.search("staging")] == [(FACT, "a note")]
