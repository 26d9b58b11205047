"""A PostgreSQL database of each format that was ever written opens whole."""

import json
import subprocess

import pytest

from hotset import Memory
from hotset.store.sql import FORMAT_VERSION
from tests.full.team.servers import program
from tests.store.formats import FACT
from tests.store.test_formats import check_that_it_goes_on, unpacked


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_an_old_database_is_read_and_its_conversations_go_on(
    version, postgres, tmp_path, monkeypatch
):
    monkeypatch.setenv("HOME", str(tmp_path))
    url, dump = postgres.database(), unpacked(f"postgres-{version}.sql", tmp_path)
    restore = [program("bin/psql"), "--no-psqlrc", "-v", "ON_ERROR_STOP=1", "-f", dump, url]
    subprocess.run(restore, check=True, stdout=subprocess.DEVNULL)
    facts = json.loads(unpacked(f"postgres-{version}.json", tmp_path).read_text())

    check_that_it_goes_on(url, facts)

    with Memory(url, embedder=None) as memory:
        assert [(hit.text, hit.source) for hit in memory.search("staging")] == [(FACT, "a note")]
        memory.add("Staging is down", metadata={"team": "ops"}, expires="2999-01-01")
        assert len(memory.search("staging", where={"team": "ops"})) == 1
