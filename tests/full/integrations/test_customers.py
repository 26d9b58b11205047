"""One adapter, or one key of a gateway, serves many customers."""

import agents
import pytest

from hotset import Memory
from tests.full.integrations import hosts
from tests.full.integrations.gateway import MASTER_KEY, Gateway
from tests.providers import Reply

ADDRESS, QUESTION = "My delivery address is 12 Elm Street.", "What is my delivery address?"
every_host = pytest.mark.parametrize("kind", hosts.HOSTS, ids=lambda kind: kind.__name__)


@pytest.fixture
def memory(tmp_path):
    with Memory(tmp_path / "memory.db", embedder=None) as memory:
        yield memory


@every_host
def test_nothing_crosses_conversations_that_open_alike(provider, memory, kind):
    host = kind(provider.url, "chat", kind.adapter_type(8_000, memory=memory))
    provider.script = lambda prompt: Reply("Hello.")

    host.run(ADDRESS, after=host.run("Hi."))
    host.run(QUESTION, after=host.run("Hi."))
    host.run(QUESTION)

    assert sum("Elm Street" in prompt.text for prompt in provider.prompts) == 1


def run_for(customer, host, task):
    if isinstance(host, hosts.LangChain):
        host.graph().invoke({"messages": [task]}, context={"customer": customer})
    elif isinstance(host, hosts.PydanticAI):
        host.agent().run_sync(task, deps=customer)
    else:
        agents.Runner.run_sync(host.agent(), task, context=customer, **host.options())


SCOPES = {
    hosts.LangChain: lambda runtime: runtime.context["customer"],
    hosts.LangGraph: lambda runtime: runtime.context["customer"],
    hosts.OpenAIAgents: lambda context: context,
    hosts.PydanticAI: lambda ctx: ctx.deps,
}


@every_host
def test_scope_from_the_runs_context_joins_one_customers_conversations(provider, memory, kind):
    host = kind(provider.url, "chat", kind.adapter_type(8_000, memory=memory, scope=SCOPES[kind]))
    run_for("ana", host, ADDRESS)

    for customer in ("ben", None, "ana"):
        run_for(customer, host, QUESTION)
        assert ("Elm Street" in provider.last.text) == (customer == "ana")


@every_host
def test_the_models_key_is_not_stored(provider, memory, tmp_path, monkeypatch, kind):
    monkeypatch.setattr(hosts, "KEY", key := "sk-dummy-0123456789abcdef")
    adapter = kind.adapter_type(memory=memory, store=tmp_path / "store.db")

    kind(provider.url, "chat", adapter).run(f"Why is {key} refused?")
    adapter.window.close()

    stored = b"".join(file.read_bytes() for file in tmp_path.glob("*.db*"))
    assert b"refused?" in stored and key.encode() not in stored


def test_litellm_keeps_one_keys_end_users_apart_and_the_key_off_the_disk(provider, tmp_path):
    def recalls(text, **extra):
        system = "Working directory: /srv/shop"
        gateway.agent("chat", "chatty", system=system, extra=extra).say(text).send()
        return "Elm Street" in provider.last.text

    with Gateway(provider.url, tmp_path, HOTSET_MEMORY="true", HF_HUB_OFFLINE="1") as gateway:
        recalls(f"{ADDRESS} My key is {MASTER_KEY}.")
        recalls(ADDRESS, user="ana")

        assert not recalls(QUESTION) and not recalls(QUESTION, user="ben")
        assert recalls(QUESTION, user="ana")

    stored = b"".join(file.read_bytes() for file in tmp_path.rglob("*.db*"))
    assert b"My key is" in stored and MASTER_KEY.encode() not in stored
