"""hotset.Window, as someone who owns their loop uses it."""

import copy
import json
from types import MappingProxyType

import anthropic
import openai
import pytest

from hotset import HotsetError, Window
from tests.engine.rig import RECALL, Model, read
from tests.loop.docs_code import documented
from tests.providers import APIS, Agent, Call, Provider, Reply, file_text
from tests.providers.prompt import REF, Rejected

BUDGET = 6_000
every_api = pytest.mark.parametrize("api", APIS)


class Loop:
    """A history of five reads, more than the budget holds."""

    def __init__(self, api, model=None, **options):
        self.model, self.window = Model(api), Window(BUDGET, **options)
        self.agent = Agent("", api, stream=False, model=model).say("Fix the failing test.")
        self.files = [read(self.agent, n, 1_500) for n in range(5)]

    def send(self, *replies):
        self.model.queued = list(replies)
        return self.model(self.window.pack(self.agent.body()))

    def call(self, *replies):
        self.model.queued = list(replies)
        return self.agent.client.read(self.window.call(self.model, self.agent.body()))

    @property
    def seen(self):
        return self.model.prompts[-1]

    def evicted(self):
        blocks = self.window.report.blocks
        gone = next(b for b in blocks if b.voice == "result" and b.state != "whole")
        return gone.ref, self.files[gone.step - 1]

    def recalling(self, prompt):
        return Reply(calls=[Call(RECALL, {"ref": self.evicted()[0]})])


@every_api
def test_packed_request_is_accepted_under_the_budget_and_the_callers_is_untouched(api):
    loop = Loop(api)
    request = loop.agent.body()
    before = copy.deepcopy(request)

    packed = loop.window.pack(request)
    prompt = loop.model(packed) and loop.seen
    packed["tools"][0].clear()

    assert prompt.tokens <= BUDGET and RECALL in prompt.tools and loop.files[-1] in prompt.text
    assert request == before


@every_api
def test_report_says_what_left_and_each_ref_recalls_its_text(api):
    loop = Loop(api)
    loop.send()
    report, (ref, text) = loop.window.report, loop.evicted()

    assert report.tokens <= report.budget == BUDGET < report.original_tokens
    assert all(block.why for block in report.blocks if block.state != "whole")
    assert text not in loop.seen.text and ref in loop.seen.refs
    assert loop.window.recall(ref=ref) == text
    assert loop.window.recall(json.dumps({"ref": ref})) == loop.window.recall(ref) == text
    assert loop.window.recall({"ref": ref}, lines="2-3") == "".join(text.splitlines(True)[1:3])
    assert ref in loop.window.recall(grep=text.splitlines()[9].split("\t")[1])


@every_api
def test_answer_gives_messages_that_the_provider_takes(api):
    loop = Loop(api)
    response = loop.send(loop.recalling)
    text = loop.evicted()[1]

    loop.agent.client.echo(loop.agent.history, loop.agent.client.read(response).items)
    loop.agent.history += loop.window.answer(response)

    assert loop.window.answer(loop.send(Reply("Found it."))) == []
    assert loop.seen.texts("result")[-1] == text


@every_api
@pytest.mark.parametrize("usage_alone", [False, True])
def test_observed_usage_corrects_the_estimate_and_fills_the_ledger(api, usage_alone):
    loop = Loop(api)
    response = loop.send()
    sent = loop.seen.tokens

    loop.window.observe(response["usage"] if usage_alone else response)
    read(loop.agent, "small", 20)
    loop.send()

    assert loop.window.report.tokens == pytest.approx(loop.seen.tokens, rel=0.02)
    assert loop.window.stats()["total"]["tokens_sent"] == sent


@every_api
def test_call_hides_a_recall_and_puts_it_back_in_the_next_request(api):
    loop = Loop(api)

    answer = loop.call(loop.recalling, Reply("Found it."))
    hidden = loop.seen
    loop.agent.client.echo(loop.agent.history, answer.items)
    loop.agent.say("Go on.")
    loop.call()

    assert (answer.text, answer.calls) == ("Found it.", [])
    assert hidden.texts("result")[-1] in loop.files and loop.seen.extends(hidden)
    assert loop.window.stats()["total"]["recalls"] == 1


async def test_acall_hides_a_recall_too():
    loop = Loop("chat")
    loop.model.queued = [loop.recalling, Reply("Found it.")]

    async def send(body):
        return loop.model(body)

    reply = await loop.window.acall(send, loop.agent.body())

    assert reply["choices"][0]["message"]["content"] == "Found it."
    assert loop.seen.texts("result")[-1] in loop.files


def test_error_in_a_hidden_round_is_raised_and_the_round_before_it_is_charged():
    def fail(prompt):
        raise ConnectionError

    loop = Loop("messages")
    with pytest.raises(ConnectionError):
        loop.call(loop.recalling, fail)

    assert loop.window.stats()["total"]["tokens_sent"] == loop.model.prompts[0].tokens


def test_call_recovers_when_an_unknown_model_refuses_thinking_after_an_edit():
    loop, refused = Loop("messages", model="binding-1"), []

    def send(body):
        try:
            return loop.model(body)
        except Rejected as error:
            refused.append(error)
            error.status_code = 400
            raise

    for n in range(4):
        call = Call("Read", {"file_path": f"{n}.txt"})
        loop.model.queued = [Reply(thinking="Hmm.", calls=[call])]
        loop.agent.client.echo(
            loop.agent.history, loop.window.call(send, loop.agent.body())["content"]
        )
        loop.agent.give(call, file_text(f"more {n}", 2_000))

    assert len(refused) == 1 and loop.seen.tokens <= BUDGET


def test_window_on_the_same_store_sends_the_same_prefix(tmp_path):
    loop = Loop("messages", store=tmp_path / "hotset.db")
    with loop.window:
        loop.window.observe(loop.send())
    first = loop.seen
    read(loop.agent, "small", 20)

    with Window(BUDGET, store=tmp_path / "hotset.db") as loop.window:
        loop.send()

    assert loop.seen.extends(first)


@pytest.mark.parametrize("glob", ["0.py", "src/0.*"])
def test_pinned_read_stays(glob):
    loop = Loop("chat", pin_paths=[glob])
    loop.send()

    assert loop.files[0] in loop.seen.text and loop.seen.tokens <= BUDGET


def test_pins_past_the_budget_go_out_whole_with_a_warning():
    loop = Loop("chat", pin_tools=["Re*"])
    loop.send()

    assert loop.seen.texts("result") == loop.files
    assert "passes the budget" in loop.window.report.warnings[0]


@pytest.mark.parametrize(
    ("api", "extra"), [("responses", {"previous_response_id": "resp_1"}), ("chat", {"n": 2})]
)
def test_request_out_of_reach_comes_back_as_it_is_and_the_loop_goes_on(api, extra):
    loop = Loop(api)
    request = loop.agent.body() | extra

    assert loop.window.pack(request) == request
    assert loop.window.answer({"output": [], "choices": []}) == []


def test_any_mapping_will_do():
    message = MappingProxyType({"role": "user", "content": "Hi."})

    packed = Window().pack(MappingProxyType({"model": "m", "messages": (message,)}))

    assert packed == {"model": "m", "messages": [dict(message)]}


def circular():
    request = {"messages": []}
    request["messages"].append(request)
    return request


@pytest.mark.parametrize(
    ("request_", "named"),
    [
        ("Hi.", "must be a dict"),
        ({}, "`messages`"),
        ({"messages": []}, "`messages`"),
        ({"messages": ["Hi."]}, "messages.0"),
        ({"messages": [{"content": "Hi."}]}, "`role`"),
        ({"messages": [{"role": "user", "content": object()}]}, "cannot be sent as JSON"),
        ({"messages": [{"role": "user", "content": "Hi.", (1, 2): 3}]}, "cannot be sent as JSON"),
        (circular(), "nested"),
    ],
)
def test_bad_request_names_its_cause(request_, named):
    with pytest.raises(HotsetError, match=named):
        Window().pack(request_)


@pytest.mark.parametrize(
    "options",
    [{"budget": 0}, {"budget": "a"}, {"policy": "best"}, {"format": "xml"}, {"pin_tools": "Read"}],
)
def test_bad_option_is_named(options):
    with pytest.raises(HotsetError, match=next(iter(options))):
        Window(**options)


def test_recall_before_any_request_says_what_to_do():
    with pytest.raises(HotsetError, match="call pack first"):
        Window().recall(grep="x")


@pytest.fixture
def provider():
    """Its model reads six files, recalls one that has left, and reports."""
    reads = [Reply(calls=[Call("Read", {"file_path": f"{n}.py"})]) for n in range(6)]

    def recalling(prompt):
        ref = REF.search(prompt.text)[0]
        return Reply(calls=[Call(RECALL, {"ref": ref})])

    with Provider() as provider:
        provider.queue(*reads, recalling, Reply("Done."))
        yield provider
    assert not provider.rejected
    assert provider.last.texts("result")[-1] in [file_text(f"{n}.py", 2_500) for n in range(6)]
    assert max(prompt.tokens for prompt in provider.prompts) <= 12_000


def test_documented_loop_with_call(provider):
    request = Agent("", "messages", stream=False).say("Read them all.").body()
    with anthropic.Anthropic(base_url=provider.url, api_key="dummy") as client:
        reply, total = documented("library.md", "run")(
            client, request, lambda call: file_text(call["input"]["file_path"], 2_500)
        )

    assert reply["content"] == [{"type": "text", "text": "Done."}]
    assert total["tokens_sent"] == sum(prompt.tokens for prompt in provider.prompts)


def test_documented_loop_with_pack_keeps_the_sdks_objects_in_its_history(provider):
    def run_tool(call):
        return file_text(json.loads(call.function.arguments)["file_path"], 2_500)

    request = Agent("", "chat", stream=False).say("Read them all.").body()
    with openai.OpenAI(base_url=f"{provider.url}/v1", api_key="dummy") as client:
        text, report = documented("library.md", "run_streamed")(client, request, run_tool)

    assert text == "Done." and report.tokens < report.original_tokens
    assert not isinstance(request["messages"][-1], dict)
