"""What every store must do. A backend's test class inherits this and gives a `url` fixture."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from hotset.base.settings import Settings
from hotset.cli import main
from hotset.core.prompt.decisions import Outcome, Record
from hotset.dashboard.status import status
from hotset.errors import HotsetError, StoreError
from hotset.ledger.charges import Charge
from hotset.session import Manager
from hotset.store import open_store, retention, steering, sweeper, upkeep
from hotset.store.erase import erasing, last_active
from hotset.store.sql import Conversation
from hotset.store.timeline import timeline
from hotset.store.totals import grouped, totals
from tests.control.desk import DAY, Desk
from tests.providers import Provider, until

TABLES = ("records", "outcomes", "blocks", "steering", "ledger", "conversations")
AWKWARD = "100% ? $1 '; DROP TABLE blocks; -- \\x00 \0 \ud83d é 日本\r\n"


def record(key, parent=None, depth=0, **more):
    place = {"conversation": "c", "step": depth, "anchor": f"a{depth}", "variant": "v"}
    return Record(
        key=key, parent=parent, depth=depth, words="", settings="", **{"at": 1.0} | place | more
    )


def charge(store, conversation, at, tokens, cost, title="", steps=1):
    row = Charge(conversation, None, at, "m", tokens, tokens, 0, 0, 0, cost, cost, cost)
    with store.transaction(write=True) as sql:
        store.save_charge(sql, row, Conversation(conversation, "", title, "m", steps, at, at))


def counts(store):
    return [store.rows(f"SELECT COUNT(*) FROM {name} WHERE tenant = ?")[0][0] for name in TABLES]


class Contract:
    @pytest.fixture
    def store(self, url):
        with closing(open_store(url)) as store:
            yield store

    @pytest.fixture
    def desk(self, url, tmp_path, monkeypatch):
        monkeypatch.setenv("HOME", str(tmp_path))
        monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
        with Provider() as provider, Desk(provider, store=url) as desk:
            yield desk
        assert not provider.rejected

    def test_of_writers_that_race_from_a_new_store_all_get_the_first_record(self, url):
        def add_record(number):
            with closing(open_store(url)) as store:
                return store.add_record(record("k", size=number))

        with ThreadPoolExecutor(6) as pool:
            assert len({winner.size for winner in pool.map(add_record, range(1, 7))}) == 1

    def test_a_line_of_records_is_found_by_anchor_and_by_ancestry(self, store):
        line = [record("r0"), record("r1", "r0", 1), record("r2", "r1", 2, at=1798888888.123456)]
        for each in [*line, record("fork", "r0", 1)]:
            store.add_record(each)

        assert store.ancestry("r2") == line[::-1]
        assert {found.key for found in store.candidates(["a1", "a9"])} == {"r1", "fork"}
        assert last_active(store) == {"c": 1798888888.123456}
        assert store.record("none") is None

    def test_an_outcome_replaces_the_one_of_the_same_reply(self, store):
        with store.transaction(write=True) as sql:
            for outcome in (Outcome("x", 1), Outcome("y", 2), Outcome("x", 3)):
                store.save_outcome(sql, "c", "r", outcome)
        assert set(store.outcomes("r")) == {Outcome("x", 3), Outcome("y", 2)}

    def test_a_transaction_that_fails_leaves_nothing_and_quotes_nothing(self, store):
        with pytest.raises(StoreError) as failure, store.transaction(write=True) as sql:
            for _ in range(2):
                sql.execute("INSERT INTO steering VALUES ('', 'c', ?, 'pin')", ["a-secret"])
        assert "a-secret" not in str(failure.value)
        assert store.steering("c") == {}

    def test_steering_from_many_threads_keeps_one_choice(self, store):
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda _: store.steer("c", "r", "evict"), range(20)))
        store.steer("c", "r", "pin")
        assert store.steering("c") == {"r": "pin"}
        store.steer("c", "r", None)
        assert store.steering("c") == {}

    def test_totals_are_plain_numbers_and_an_unknown_price_is_not_zero(self, store):
        charge(store, "priced", 1, 2**31, 0.1, "The task", steps=5)
        charge(store, "priced", 2, 2**31, 0.2, "A side request", steps=0)
        charge(store, "unpriced", 3, 7, None)

        unpriced, priced = json.loads(json.dumps(totals(store)))["conversations"]
        assert (priced["tokens_sent"], priced["title"]) == (2**32, "The task")
        assert priced["cost"] == pytest.approx(0.3, rel=1e-12)
        assert unpriced["cost"] is None
        for by in ("day", "project", "model"):
            groups = json.loads(json.dumps(grouped(store, [unpriced, priced], by)))
            assert sum(group["tokens_sent"] for group in groups) == 2**32 + 7
        assert json.loads(json.dumps(status(store, "priced", watched=False)))["requests"] == 2

    def test_a_conversation_is_archived_shown_steered_analysed_and_erased(self, desk, url, capsys):
        scene = desk.begin("chat", f"Fix {AWKWARD}")
        odd = scene.step("Bash", {"command": AWKWARD}, AWKWARD)
        left = scene.evicted()
        ref = scene.ref(left)
        assert scene.outputs[left.id] in scene.recall(ref=ref)
        desk.settle()
        store = desk.store

        assert store.original(ref).text == scene.outputs[left.id]
        assert store.originals("chat", ["result"])[0].text == scene.outputs[odd.id]
        assert steering.block_named(store, ref[:12]) == ("chat", ref)
        assert len(timeline(store, "chat").requests) == 9
        [listed] = desk.api("conversations")[1]["conversations"]
        assert (listed["requests"], listed["recalls"]) == (9, 1)
        assert desk.api("block", id="chat", ref=ref)[1]["text"] == scene.outputs[left.id]
        assert desk.api("steer", "POST", id="chat", ref=ref, action="pin")[0] == 204
        scene.pause()
        assert scene.is_whole(left)
        desk.settle()

        with pytest.raises(SystemExit, match="0"):
            main(["analyze", "--store", url, "--json", "--policy", "lru", "--bill", "none"])
        assert json.loads(capsys.readouterr().out)["totals"]["results"] == 8

        list(erasing(store, "chat"))
        assert not any(counts(store))

    def test_tenants_find_and_erase_nothing_of_each_other(self, desk):
        scene = desk.begin("chat")
        scene.read()
        scene.pause()
        desk.settle()
        own, other = desk.store, desk.store.for_tenant("other")
        [original] = own.originals("chat", ["result"])
        own.steer("chat", original.ref, "pin")
        [(key, anchor), *_] = own.rows("SELECT key, anchor FROM records WHERE tenant = ?")
        before = counts(own)

        assert not other.original(original.ref) and not other.originals("chat", ["result"])
        assert not (other.record(key) or other.ancestry(key) or other.outcomes(key))
        assert not (other.candidates([anchor]) or other.steering("chat") or other.conversations())
        assert not (other.sums() or timeline(other, "chat").blocks or last_active(other))
        with pytest.raises(HotsetError, match="no block"):
            steering.block_named(other, original.ref)
        assert other.add_record(record(key, conversation="chat")) != own.record(key)
        assert own.tenants() == ["", "other"]
        assert upkeep.size(other) < 500 < upkeep.size(own)
        list(erasing(other, "chat"))
        assert counts(own) == before and all(before)

    def test_retention_keeps_what_is_live_or_quoted(self, desk):
        for name in ("stale", "quoted"):
            scene = desk.begin(name)
            scene.read(f"{name}.py")
            scene.pause()
        desk.settle()
        desk.offset = 40 * DAY
        desk.begin("live", f"See {desk.store.originals('quoted', ['result'])[0].ref}").ask()
        desk.settle()

        list(retention.sweeping(desk.store, time.time() + desk.offset, 30, 2048))
        assert set(last_active(desk.store)) == {"quoted", "live"}

    def test_a_sweep_gives_each_tenant_the_limits_to_itself(self, store, url, monkeypatch):
        monkeypatch.setattr(sweeper, "FIRST_SECONDS", 0)
        modest, bulky = store.for_tenant("a-modest"), store.for_tenant("bulky")
        modest.add_record(record("k", at=time.time() - 2 * DAY))
        bulky.add_record(record("k", at=time.time() - 2 * DAY, model="x" * 2**15))

        with sweeper.sweeper(Manager(Settings(retention_mb=0.01), store)):
            until(lambda: not bulky.record("k"))
        assert modest.record("k")

    def test_a_command_makes_no_store_and_names_an_unknown_tenant(self, url):
        with pytest.raises(HotsetError, match="there is no store"):
            open_store(url, existing=True).conversations()
        with closing(open_store(url, tenant="ana")) as store:
            store.add_record(record("k"))
        with pytest.raises(HotsetError, match="nothing of a tenant named 'anna'"):
            open_store(url, existing=True, tenant="anna")

    def test_a_newer_store_is_refused_by_name(self, store, url):
        store.add_record(record("k"))
        with store.transaction(write=True) as sql:
            sql.execute(self.NEWER)

        for command in (["stats"], ["proxy", "--port", "0"]):
            with pytest.raises(SystemExit, match="has format 99, and this hotset reads up to 1"):
                main([*command, "--store", url])
