"""Makes the fixture of the current stored format: `python -m tests.store.formats`.

Run it once for each new format. The fixtures of released formats never change.
"""

import json
import lzma
import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from hotset.memory import Memory
from hotset.memory.sqlite import FORMAT as MEMORY_FORMAT
from hotset.store.sql import FORMAT_VERSION
from tests.providers import APIS, Agent, Provider, Proxy
from tests.proxy.scene import BUDGET, Scene

FOLDER = Path(__file__).parent / "fixtures"
FACT = "The staging database is rebuilt on Mondays."


def _conversation(provider, proxy, api):
    """With evictions, a hidden round and a pin. Returns what a later hotset must agree with."""
    headers = {"x-hotset-conversation": api}
    scene = Scene(provider, Agent(proxy.url, api, headers=headers).say(f"Fix the {api} test."))
    left = scene.evicted()
    ref = scene.ref(left)
    scene.recall(ref=ref, lines="1-5")
    assert proxy.cli("pin", ref, "--store", proxy.store).returncode == 0
    history = json.loads(json.dumps(scene.agent.history))
    scene.pause()
    return {"history": history, "sent": scene.seen.text, "ref": ref, "text": scene.outputs[left.id]}


def _keep(database, name):
    with closing(sqlite3.connect(database)) as db:
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    (FOLDER / name).write_bytes(lzma.compress(Path(database).read_bytes()))


def main():
    FOLDER.mkdir(exist_ok=True)
    with TemporaryDirectory() as home, Provider() as provider:
        with Proxy(provider.url, home, budget=BUDGET) as proxy:
            conversations = {api: _conversation(provider, proxy, api) for api in APIS}
        facts = {"budget": BUDGET, "conversations": conversations, "total": proxy.stats()["total"]}
        _keep(proxy.store, f"store-{FORMAT_VERSION}.db.xz")
        encoded = lzma.compress(json.dumps(facts).encode())
        (FOLDER / f"store-{FORMAT_VERSION}.json.xz").write_bytes(encoded)
        with Memory(home, embedder=None) as memory:
            memory.add(FACT, source="a note")
            memory.flush()
        _keep(Path(home) / "memory.db", f"memory-{MEMORY_FORMAT}.db.xz")


if __name__ == "__main__":
    main()
