"""What holds in every framework."""

import asyncio
from contextlib import closing

import pytest
from msgspec.structs import replace

from hotset import HotsetError, Window
from hotset.core.conversation.blocks import Block, Kind
from hotset.integrations.items import Items
from hotset.store import open_store
from tests.full.integrations.hosts import HOSTS, MODELS, LangChain, LangGraph, PydanticAI
from tests.full.integrations.story import BUDGET, READS, RECALL, Read, Story, among
from tests.providers import Call, Reply, file_text

every_host = pytest.mark.parametrize("kind", HOSTS)
every_api = pytest.mark.parametrize("kind, api", [(k, api) for k in HOSTS for api in k.apis])


def managed(kind, provider, api="chat", **options):
    return kind(provider.url, api, kind.adapter_type(BUDGET), **options)


def head_seen_by(proxy, task):
    """The size of the newest conversation's first request, less its task."""
    with closing(open_store(proxy.store)) as store:
        keys = store.rows("SELECT key FROM records WHERE tenant = ?")
        records = [store.record(key) for (key,) in keys]
    first = max((record for record in records if record.step == 0), key=lambda record: record.at)
    return first.size - Block(Kind.TEXT, 0, task).tokens


@every_api
@pytest.mark.parametrize("mode", ["sync", "async", "streamed"])
def test_budget_holds_recall_is_exact_and_the_stored_history_is_whole(provider, kind, api, mode):
    host, story = managed(kind, provider, api), Story()
    provider.script = story

    run = host.run(story.task, mode)

    story.check()
    assert run.answer == "Done."
    assert run.streamed == ("Done." if mode == "streamed" else "")
    assert run.results == [*story.outputs(), Read(story.wanted)]
    assert host.adapter.window.stats()["total"]["requests"] == len(story.prompts)


@every_api
@pytest.mark.parametrize("padding", [0, 900], ids=["stubs", "folds"])
def test_the_model_reads_what_it_would_through_the_proxy(
    provider, plain_proxy, monkeypatch, kind, api, padding
):
    name = f"{kind.__name__}_{api}_{padding}"
    provider.script = proxied = Story(name, padding=padding, more=8)
    kind(plain_proxy.url, api).run(proxied.task)
    if kind is PydanticAI and "claude" in MODELS[api]:
        # It adds a paragraph of its own to the system text, after every capability has run.
        seen, estimate = head_seen_by(plain_proxy, proxied.task), Items.head
        monkeypatch.setattr(Items, "head", lambda *given: replace(estimate(*given), tokens=seen))
    provider.script = adapted = Story(name, padding=padding, more=8)
    managed(kind, provider, api).run(adapted.task)

    # Where thinking is bound, a recall is a step of its own, and the steps after it are renumbered.
    agreed = READS + 1 if api == "binding" else None
    assert adapted.shown()[:agreed] == proxied.shown()[:agreed]
    assert adapted.recalled == proxied.recalled == Read(adapted.wanted)
    assert not padding or adapted.prompts[-1].digests


@every_host
def test_conversations_at_once_through_one_adapter_stay_apart(provider, kind):
    host, stories = managed(kind, provider), [Story(name) for name in ("lexer", "cache", "queue")]
    provider.script = among(stories)

    async def together():
        await asyncio.gather(*(host.run_async(story.task, []) for story in stories))

    asyncio.run(together())

    for story in stories:
        story.check()
        strangers = [other.name + "/" for other in stories if other is not story]
        assert not any(name in p.text for name in strangers for p in story.prompts)


@every_host
def test_a_search_finds_nothing_of_another_conversation(provider, kind):
    host = managed(kind, provider)
    provider.script = first = Story()
    host.run(first.task)
    ref = first.evicted(first.prompts[first.reads])[1]
    calls = [Call(RECALL, {"ref": ref}), Call(RECALL, {"grep": r"def \w+_[0-9a-f]{8}"})]
    provider.queue(Reply(calls=calls), Reply("No."))

    by_ref, by_pattern = host.run("Something else.").results

    assert "no such text" in by_ref
    assert by_pattern == "Nothing matches."


@every_api
def test_what_was_sent_stays_as_sent_in_a_later_run_and_after_a_restart(
    provider, tmp_path, kind, api
):
    def host():
        return kind(provider.url, api, kind.adapter_type(BUDGET, store=tmp_path / "hotset.db"))

    provider.script = story = Story(recalls=False)
    first = host().run(story.task)
    before = provider.last

    host().run("Go on.", after=first)

    assert provider.last.extends(before)
    assert provider.last.refs == before.refs != []


@pytest.mark.parametrize("kind", [LangChain, LangGraph, PydanticAI])
def test_thinking_made_without_hotset_is_left_out_on_a_binding_model(provider, kind):
    provider.script = story = Story(reads=3, recalls=False)
    first = kind(provider.url, "binding").run(story.task)
    assert provider.last.of("thinking")

    later = managed(kind, provider, "binding").run("Go on.", after=first)

    assert later.answer == "Done."
    assert not provider.last.of("thinking")
    assert "Thought 1." in str(later.history)


@pytest.mark.parametrize("kind", [LangChain, LangGraph, PydanticAI])
def test_a_rewrite_adds_cache_marks_within_the_providers_limit(provider, kind):
    provider.script = story = Story()
    managed(kind, provider, "messages").run(story.task)

    marked = [
        [p for p in prompt.parts[:-1] if p.mark and p.kind in ("result", "user")]
        for prompt in story.prompts
    ]
    assert any(marked)


@every_host
def test_a_huge_result_is_paged_and_can_be_searched(provider, kind):
    log = file_text("log", 200_000)
    line = log.splitlines()[5_000].split("\t")[1].strip()

    def Bash(command: str) -> str:
        """Run a command."""
        return log

    search = Call(RECALL, {"grep": line})
    provider.queue(Reply(calls=[Call("Bash", {"command": "make"})]), Reply(calls=[search]))

    run = managed(kind, provider, tools=[Bash]).run("Build it.")

    assert max(prompt.tokens for prompt in provider.prompts) <= BUDGET
    assert line not in provider.prompts[1].text and line in provider.last.results[search.id]
    assert run.results[0] == log


@every_host
@pytest.mark.parametrize("arguments", [{}, {"ref": 7}, {"lines": ["x"], "ctx": 1, "runtime": 2}])
def test_a_malformed_recall_gets_an_answer_that_says_what_to_do(provider, kind, arguments):
    provider.queue(Reply(calls=[Call(RECALL, arguments)]))

    [answer] = managed(kind, provider).run("Look.").results

    assert "Give `" in answer or "has steps 1-" in answer


@every_host
def test_a_bad_setting_is_refused_by_name(kind):
    with pytest.raises(HotsetError, match="budget must be a whole number"):
        kind.adapter_type(-5)
    with pytest.raises(HotsetError, match="Give pin_tools to the Window"):
        kind.adapter_type(Window(), pin_tools=["Read"])
