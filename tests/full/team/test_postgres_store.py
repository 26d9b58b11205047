import os
import signal

import pytest

from hotset.errors import ForeignStore, HotsetError, StoreError
from hotset.store import open_store
from tests.full.team.servers import PASSWORD, run
from tests.store.contract import Contract, record


class TestPostgres(Contract):
    NEWER = "UPDATE formats SET version = 99"


def test_the_first_use_after_a_restart_succeeds(postgres, url):
    store = open_store(url)
    store.add_record(record("k"))
    postgres.crash()
    postgres.start()
    assert store.record("k") == record("k")


def test_a_frozen_server_is_a_failure_and_not_a_wait(url):
    store = open_store(url)
    store.add_record(record("k"))
    [(backend, _)] = store.rows("SELECT pg_backend_pid(), ?::text")
    # For the frozen connection alone, as a slow machine needs longer to make the others.
    store._idle[-1].patience = 0
    os.kill(backend, signal.SIGSTOP)
    try:
        with pytest.raises(StoreError, match="timeout"):
            store.record("k")
    finally:
        os.kill(backend, signal.SIGCONT)
    assert store.record("k") == record("k")


def test_errors_name_the_cause_and_never_the_password(postgres, url):
    causes = {
        url.replace(PASSWORD, PASSWORD + "x"): "password authentication failed",
        postgres.url("missing"): '"missing" does not exist',
        url.replace(PASSWORD, PASSWORD + "%zz"): "percent-encoded",
        url.replace(PASSWORD, "a@" + PASSWORD): "stray @",
        url.replace(PASSWORD, PASSWORD + "/a"): "stray @",
        url + "&colour=red": "cannot be read",
    }
    for wrong, cause in causes.items():
        with pytest.raises(HotsetError, match=cause) as failure:
            open_store(wrong).conversations()
        assert PASSWORD not in str(failure.value)


def test_it_keeps_to_its_own_schema_and_refuses_a_stranger_there(postgres, url):
    run(url, "CREATE TABLE records (name TEXT)")
    assert open_store(url).add_record(record("k"))
    assert run(url, "SELECT * FROM public.records") == []

    taken = postgres.database()
    run(taken, "CREATE SCHEMA hotset CREATE TABLE things (name TEXT)")
    with pytest.raises(ForeignStore, match="another program's"):
        open_store(taken).conversations()


def test_a_role_needs_only_a_schema_of_its_own(url):
    run(url, f"CREATE ROLE modest LOGIN PASSWORD '{PASSWORD}'")
    run(url, "CREATE SCHEMA hotset AUTHORIZATION modest")
    assert open_store(url.replace("team:", "modest:")).add_record(record("k"))


def test_a_database_that_cannot_hold_all_text_is_refused(postgres):
    url = postgres.database("ENCODING LATIN1 LOCALE_PROVIDER libc LOCALE 'C' TEMPLATE template0")
    with pytest.raises(ForeignStore, match="UTF8"):
        open_store(url).conversations()


def test_one_replica_at_a_time_sweeps(url):
    with open_store(url).alone("sweep") as first, open_store(url).alone("sweep") as second:
        assert (first, second) == (True, False)
