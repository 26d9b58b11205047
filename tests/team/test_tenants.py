import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from hotset.base.paths import config_dir
from hotset.base.settings import load_settings
from hotset.errors import HotsetError
from tests.control.desk import Desk
from tests.providers import Agent, request
from tests.team.people import ANA, BEN, OPERATOR, TENANTS


def dashboard(team, key, route, method="GET"):
    status, _, body = request(f"{team.url}/hotset/api/{route}", method, None, {"x-hotset-key": key})
    return status, body.decode()


def test_a_ref_resolves_only_for_its_tenant_even_under_the_same_conversation_name(team):
    ana = team.begin("chat", headers=ANA)
    left = ana.evicted()
    ref, text = ana.ref(left), ana.outputs[left.id]

    def recalled(headers):
        return team.begin("chat", f"See {ref}.", headers=headers).recall(ref=ref)

    assert text[:200] not in recalled(BEN) + recalled(OPERATOR)
    assert text in recalled(ANA)


def test_the_same_history_does_not_bring_another_tenants_hidden_rounds(team):
    ana = team.begin("chat", headers=ANA)
    ana.read()
    ana.recall(grep="anas-hidden-pattern")
    ben = ana.fork()
    ben.agent.headers |= BEN

    for scene in (ana, ben):
        scene.ask()
    assert "anas-hidden-pattern" in json.dumps(ana.seen.body)
    assert "anas-hidden-pattern" not in json.dumps(ben.seen.body)


def test_replies_that_end_together_are_booked_to_their_own_tenants(team):
    names, rounds = [tenant["name"] for tenant in TENANTS], 10

    def talk(name, headers):
        agent = Agent(team.url, "chat", headers=headers | {"x-hotset-conversation": "shared"})
        for number in range(rounds):
            agent.say(f"{name} says {number}.").send()

    with ThreadPoolExecutor() as pool:
        list(pool.map(talk, names, (ANA, BEN)))
    team.settle()

    for name in names:
        store = team.store.for_tenant(name)
        said = {original.text for original in store.originals("shared", ["user"])}
        assert said == {f"{name} says {number}." for number in range(rounds)}
        assert store.sums()["shared"]["requests"] == rounds


def test_each_dashboard_key_shows_and_steers_its_own_tenant(team):
    ana = team.begin("chat", "Ana's plan.", headers=ANA)
    ana.read()
    ana.pause()
    team.settle()
    ref = team.store.for_tenant("ana").originals("chat", ["result"])[0].ref
    views = ["conversations", "conversation?id=chat"]
    own, others = TENANTS[0]["dashboard_key"], [TENANTS[1]["dashboard_key"], team.key]

    assert all("Ana's plan" in dashboard(team, own, view)[1] for view in views)
    for key in others:
        assert not any("Ana" in dashboard(team, key, view)[1] for view in views)
        assert dashboard(team, key, f"block?id=chat&ref={ref}")[0] == 400
        assert dashboard(team, key, f"steer?id=chat&ref={ref}&action=pin", "POST")[0] == 400
    assert dashboard(team, TENANTS[0]["token"], "conversations")[0] == 401


def test_commands_take_a_tenant(team, hotset):
    team.begin("chat", headers=ANA).ask()
    team.settle()

    assert "chat" in hotset("show", "--tenant", "ana") and "chat" not in hotset("show")
    assert "Purged 0" in hotset("purge", "--all")
    assert json.loads(hotset("stats", "--json", "--tenant", "ana"))["total"]["requests"] == 1


def test_with_tenants_no_one_gets_in_without_a_token_and_none_goes_upstream(provider):
    with Desk(provider, tenants=TENANTS) as desk:
        for token in (None, "", "ana", TENANTS[0]["dashboard_key"], TENANTS[0]["token"] + "é"):
            headers = {} if token is None else {"x-hotset-token": token}
            for path in ("/v1/models", "/hotset/metrics"):
                assert request(desk.url + path, "GET", None, headers)[0] == 401
        assert not provider.requests
        assert request(f"{desk.url}/v1/models", "GET", None, ANA)[0] == 200
    assert "x-hotset-token" not in provider.requests[0].headers


def test_a_tenant_has_its_own_budget(provider):
    with Desk(provider, tenants=[TENANTS[0] | {"budget": 6_000}, TENANTS[1]]) as desk:
        ana, ben = (desk.begin("chat", headers=who) for who in (ANA, BEN))
        for scene in (ana, ben):
            scene.fill(4)
            scene.pause()
    assert ana.seen.tokens <= 6_000 < ben.seen.tokens


def test_tenants_are_read_from_the_file_or_from_json(monkeypatch):
    text = '\ufeff[[tenants]]\r\nname = "ana"\r\ntoken = "the-token-of-ana"\r\n'
    (config_dir() / "hotset.toml").write_bytes(text.encode())
    assert [tenant.name for tenant in load_settings().tenants] == ["ana"]
    monkeypatch.setenv("HOTSET_TENANTS", json.dumps(TENANTS))
    assert [tenant.name for tenant in load_settings().tenants] == ["ana", "ben"]


@pytest.mark.parametrize(
    ("tenants", "cause"),
    [
        ("ana=the-token-of-ana", "must be JSON"),
        ([{"name": "ana", "token": "short"}], "16 or more"),
        ([TENANTS[0] | {"name": "../ana"}], "with a name"),
        ([TENANTS[0] | {"upstream": "x"}], "at most"),
        ([TENANTS[0], TENANTS[1] | {"name": "ana"}], "same name"),
        ([TENANTS[0], TENANTS[0] | {"name": "ben"}], "used twice"),
    ],
)
def test_tenants_that_could_mix_are_refused(monkeypatch, tenants, cause):
    monkeypatch.setenv(
        "HOTSET_TENANTS", tenants if tenants == str(tenants) else json.dumps(tenants)
    )
    with pytest.raises(HotsetError, match=cause) as failure:
        load_settings()
    assert "the-token" not in str(failure.value)
