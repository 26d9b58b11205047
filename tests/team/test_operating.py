import json
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from threading import Event

import pytest

from hotset.proxy import monitor
from tests.control.desk import Desk
from tests.providers import (
    PATIENCE,
    Agent,
    Failure,
    Proxy,
    Refused,
    Reply,
    StreamError,
    request,
    until,
)
from tests.team.people import ANA, BEN
from tests.team.probes import get, samples, until_closed


@pytest.fixture(autouse=True)
def patient_probes(monkeypatch):
    monkeypatch.setattr(monitor, "PROBE_SECONDS", PATIENCE)


def test_probes_need_no_token_and_go_nowhere(team, provider):
    assert get(team.url, "health") == (200, {"alive": True})
    assert get(team.url, "ready") == (200, {"ready": True, "draining": False, "store": "up"})
    assert (
        request(f"{team.url}/hotset/ready", "GET", None, {"origin": "http://127.0.0.1:1"})[0] == 403
    )
    assert not provider.requests


def test_a_proxy_without_its_store_is_still_ready_and_says_so(provider, home):
    (home / "a-file").touch()
    with Desk(provider, store=str(home / "a-file" / "hotset.db")) as desk:
        assert get(desk.url, "ready") == (200, {"ready": True, "draining": False, "store": "down"})
        assert request(f"{desk.url}/hotset/metrics")[0] == 404


def test_metrics_agree_with_the_ledger_and_are_the_operators_alone(team):
    ana, ben = team.begin("a", headers=ANA), team.begin("b", api="chat", headers=BEN)
    ana.evicted()
    with pytest.raises(Refused):
        ben.ask(Failure(429, "Slow down."))
    with pytest.raises(StreamError):
        ben.ask(Reply("Half of it", cut=True))
    team.settle()

    found = samples(team.url, {"authorization": "Bearer the-operators-token"})
    ledger = team.store.for_tenant("ana").sums()["a"]
    assert found["hotset_sent_tokens_total", "ana"] == ledger["tokens_sent"]
    assert found["hotset_rewrites_total", "ana"] == ledger["rewrites"] > 0
    assert found["hotset_requests_total", "messages", "200", "ana"] == 7
    assert found["hotset_requests_total", "chat", "429", "ben"] == 1
    assert found["hotset_requests_total", "chat", "502", "ben"] == 1
    assert found["hotset_planning_seconds_count", "messages"] == 7
    assert (found["hotset_active_requests",], found["hotset_store_up",]) == (0, 1)
    assert request(f"{team.url}/hotset/metrics", "GET", None, ANA)[0] == 401


def test_sigterm_finishes_streams_and_uploads_and_the_log_holds_no_text(provider, home):
    env = {"HOTSET_DRAIN_SECONDS": str(PATIENCE), "HOTSET_LOG_FORMAT": "json"}
    with Proxy(provider.url, home, env=env) as proxy, ThreadPoolExecutor() as pool:
        request(f"{proxy.url}/secret-path?key=secret-key", "GET", None, {"x-api-key": "secret"})
        release, uploader = Event(), Agent(proxy.url, "chat").say("A secret upload.")
        provider.queue(Reply("A secret answer.", stall=release))
        stream = pool.submit(Agent(proxy.url, "messages").say("A secret question.").send)
        until(lambda: provider.active)
        body, upload = json.dumps(uploader.body()).encode(), HTTPConnection("127.0.0.1", proxy.port)
        headers = uploader.headers | {"content-length": str(len(body))}
        upload.request("POST", uploader.client.path, body[:10], headers)
        assert get(proxy.url, "health")  # So the upload, which came first, has been taken up.

        proxy.process.send_signal(signal.SIGTERM)
        until_closed(proxy.url)
        upload.send(body[10:])
        with closing(upload), upload.getresponse() as response:
            assert uploader.receive(response).text == "ok"
            assert response.headers["connection"] == "close"
        release.set()
        assert stream.result().text == "A secret answer."
        assert proxy.process.wait(PATIENCE) == 0

    lines = [json.loads(line) for line in proxy.log.splitlines()]
    served = [line for line in lines if line["message"] == "request"]
    assert [(line["api"], line["status"]) for line in served] == [
        (api, 200) for api in ("other", "chat", "messages")
    ]
    assert served[-1]["tokens_sent"] == provider.prompts[0].tokens
    assert "secret" not in proxy.log


def test_a_proxy_on_notice_says_that_it_is_draining_and_still_serves(provider, home):
    with Proxy(provider.url, home, env={"HOTSET_NOTICE_SECONDS": str(PATIENCE)}) as proxy:
        until(lambda: "is listening" in proxy.log)
        proxy.process.terminate()
        until(lambda: get(proxy.url, "ready")[0] == 503)

        assert Agent(proxy.url, "chat").say("Still there?").send().text == "ok"
        proxy.kill()


def test_a_drain_gives_up_on_time(provider, caplog):
    provider.queue(Reply("Never ends.", stall=Event()))
    with ThreadPoolExecutor() as pool, Desk(provider, drain_seconds=0) as desk:
        stream = pool.submit(desk.begin("a").agent.send)
        until(lambda: provider.active)

    assert stream.exception() and "still under way: 1" in caplog.text
