"""`hotset demo` is the real proxy, and says what is not real."""

import json
import re

from hotset.base.paths import data_dir


def test_demo_holds_the_budget_recalls_and_leaves_the_users_store_alone(hotset, monkeypatch):
    monkeypatch.setenv("HOTSET_UPSTREAM", "not even a URL")
    printed = hotset("demo", "--once", "--steps", "70", "--budget", "20000", "--store", "demo.db")
    monkeypatch.delenv("HOTSET_UPSTREAM")

    assert printed.startswith("This is a simulation")
    assert not data_dir().exists()
    long, tight, _ = json.loads(hotset("show", "--json", "--store", "demo.db"))
    assert long["requests"] == 70 and long["recalls"] and long["cache_read"] and tight["thrashing"]
    assert re.search(f"sent {long['tokens_sent']:,} tokens in place of", printed)
    requests = json.loads(hotset("show", "last", "--json", "--store", "demo.db"))["requests"]
    assert max(request["sent"] for request in requests) <= 20_000 < requests[-1]["without"]
