"""Only the holder of the link reads the dashboard."""

import subprocess
import sys

import pytest

from tests.providers import request

DATA = [
    ("GET", "api/conversations"),
    ("GET", "api/conversation?id=private"),
    ("GET", "api/block?id=private&ref={ref}"),
    ("POST", "api/steer?id=private&ref={ref}&action=pin"),
]
TOKEN = {"x-hotset-token": "open-sesame"}


def answers(desk, headers):
    ref = desk.blocks("private")[0]["ref"]
    urls = [(f"{desk.url}/hotset/{path.format(ref=ref)}", method) for method, path in DATA]
    return [request(url, method, None, headers) for url, method in urls]


@pytest.mark.parametrize("token", [None, "open-sesame"])
def test_data_needs_the_key_and_nothing_else_will_do(start, token):
    desk = start(token=token)
    desk.begin("private", "A secret plan.", headers=TOKEN).ask()
    wrong = [{}, TOKEN, {"x-hotset-key": "open-sesame"}, {"x-hotset-key": desk.key[:-1] + "é"}]

    for headers in wrong:
        for status, _, body in answers(desk, headers):
            assert status == 401 and b"secret" not in body
    assert desk.store.steering("private") == {}
    assert [a[0] for a in answers(desk, {"x-hotset-key": desk.key})] == [200, 200, 200, 204]
    status, _, page = request(f"{desk.url}/hotset/")
    assert status == 200 and desk.key.encode() not in page


def test_key_does_not_open_the_proxy(start, provider):
    desk = start(token="open-sesame")
    headers = {"x-hotset-key": desk.key, "x-hotset-token": desk.key}

    for path in ("/v1/models", "/hotsetter", "/hotset/../v1/models", "/hotset%2F../v1/models"):
        assert request(desk.url + path, "GET", None, headers)[0] in (401, 404), path
    assert not provider.requests


@pytest.mark.parametrize("foreign", [{"origin": "http://127.0.0.1:1"}, {"host": "example.com"}])
def test_other_web_pages_are_refused_even_with_the_key(desk, foreign):
    desk.begin("private").ask()

    for status, headers, _ in answers(desk, foreign | {"x-hotset-key": desk.key}):
        assert status == 403 and "access-control-allow-origin" not in headers


def test_each_start_has_a_new_key_unless_one_is_set(start, monkeypatch):
    assert start().key != start().key
    monkeypatch.setenv("HOTSET_DASHBOARD_KEY", "a-key-for-every-replica")
    assert start().link.endswith("/hotset/#key=a-key-for-every-replica")


def test_bad_requests_are_answered_here_and_never_forwarded(desk, provider):
    for path in ("nope", "../__init__.py", "..%2Fapi.py", "static/app.js", "api/steer"):
        assert request(f"{desk.url}/hotset/{path}")[0] == 404, path
    assert request(f"{desk.url}/hotset")[1]["location"] == "/hotset/"
    assert desk.api("conversation") == (400, {"error": "`id` is missing or wrong."})
    assert desk.api("block", id="' OR 1=1 --", ref="\0")[0] == 400
    assert desk.api("steer", "POST", id="x", ref="y", action="burn")[0] == 400
    assert desk.api("conversation", id="unknown")[1]["requests"] == []
    assert not provider.requests


def test_unchanged_view_is_not_sent_again(desk):
    scene = desk.begin("polled")
    scene.read()
    views = [("conversations", {}), ("conversation", {"id": "polled"})]
    seen = [(route, q | {"seen": desk.api(route, **q)[1]["version"]}) for route, q in views]

    assert [desk.api(route, **query)[0] for route, query in seen] == [204, 204]
    scene.read()
    assert [desk.api(route, **query)[0] for route, query in seen] == [200, 200]


def test_proxy_loads_neither_dashboard_nor_sweep_until_they_are_needed():
    code = "import sys, hotset.proxy.server; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()

    assert "hotset.dashboard" in loaded
    assert not {"hotset.dashboard.api", "hotset.store.retention"} & set(loaded)
