"""Makes the fixture of the current format in PostgreSQL: `python -m tests.full.team.formats`.

Run it once for each new format. The fixtures of released formats never change.
"""

import json
import lzma
import subprocess
from tempfile import TemporaryDirectory

from hotset import Memory
from hotset.store.sql import FORMAT_VERSION
from tests.full.team.servers import Postgres, program
from tests.providers import APIS, Provider, Proxy
from tests.proxy.scene import BUDGET
from tests.store.formats import FACT, FOLDER, _conversation


def main():
    with TemporaryDirectory() as home, Provider() as provider, Postgres(fsync=False) as postgres:
        url = postgres.url()
        with Proxy(provider.url, home, budget=BUDGET, store=url) as proxy:
            conversations = {api: _conversation(provider, proxy, api) for api in APIS}
        facts = {"budget": BUDGET, "conversations": conversations, "total": proxy.stats()["total"]}
        with Memory(url, embedder=None) as memory:
            memory.add(FACT, source="a note")
            memory.flush()
        dump = subprocess.check_output([program("bin/pg_dump"), "--no-owner", url])
    name = f"postgres-{FORMAT_VERSION}"
    (FOLDER / f"{name}.sql.xz").write_bytes(lzma.compress(dump))
    (FOLDER / f"{name}.json.xz").write_bytes(lzma.compress(json.dumps(facts).encode()))


if __name__ == "__main__":
    main()
