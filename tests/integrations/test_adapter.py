"""What the frameworks' adapters share, driven with no framework."""

from pathlib import PurePosixPath

from hotset import Window
from hotset.core.prompt.recall import EXHAUSTED
from hotset.integrations import adapter, items
from hotset.integrations.adapter import Call, Sent
from tests.providers import file_text
from tests.providers.prompt import REF

BINDING = "claude-opus-5-6"


def reads(count, *, said="", fixed=()):
    history = [items.item("user", items.text("Review it."))]
    for n in range(count):
        call = items.call(f"c{n}", "Read", {"file_path": f"m{n}.py"})
        history.append(items.item("assistant", items.thinking("Hm.", "x"), items.text(said), call))
        history.append(items.result(f"c{n}", file_text(n, 2_000), fixed=n in fixed))
    return history


def begin(history, model="gpt-5.6", **options):
    call = Call(items.format_for(model, responses=False), model, history, **options)
    return adapter.begin(Window(10_000), call)


def test_a_history_within_the_budget_goes_out_as_the_hosts_own_objects():
    assert begin(reads(2)).outgoing() == [Sent(at) for at in range(5)]


def test_an_empty_history_is_left_for_the_host_to_refuse():
    assert begin([]) is None


def test_every_stub_recalls_the_result_that_it_stands_for():
    packed = begin(reads(8))

    stubs = {sent.at: sent.text for sent in packed.outgoing() if sent.text and sent.at}

    assert stubs
    for at, stub in stubs.items():
        assert adapter.recall(begin(reads(8)), {"ref": REF.search(stub)[0]}).text == file_text(
            at // 2 - 1, 2_000
        )


def test_a_fixed_result_stays_whole():
    assert Sent(2) in begin(reads(8, fixed=[0])).outgoing()
    assert Sent(2) not in begin(reads(8)).outgoing()


def test_a_folded_round_leaves_with_its_call_and_its_result():
    sent = begin(reads(8, said=file_text("said", 900))).outgoing()

    kept = {entry.at for entry in sent}
    assert None not in kept and len(kept) < 17
    assert any("<hotset-digest" in (entry.text or "") for entry in sent)
    assert all((at in kept) == (at + 1 in kept) for at in range(1, 17, 2))


def test_only_a_binding_model_loses_thinking_that_was_made_without_hotset():
    def shed(model):
        return [sent.at for sent in begin(reads(2), model).outgoing() if sent.drops_thinking]

    assert (shed(BINDING), shed("claude-sonnet-4-6"), shed("gpt-5.6")) == ([1, 3], [], [])


def test_with_no_recall_tool_the_first_stub_says_so():
    for said in ("", file_text("said", 900)):
        sent = begin(reads(8, said=said), offers_recall=False).outgoing()

        words = [entry.text for entry in sent if entry.text]
        assert words[0].endswith(adapter.NO_RECALL) and adapter.NO_RECALL not in "".join(words[1:])


def test_values_that_are_not_json_are_counted_as_text():
    call = items.call("c", "Read", {"file_path": PurePosixPath("a.py"), 1: object()})
    history = [*reads(0), items.item("assistant", call), items.result("c", "a lone \ud83d")]

    assert begin(history).outgoing() == [Sent(0), Sent(1), Sent(2)]


def test_a_model_that_only_recalls_stays_within_the_budget_and_is_told_to_stop():
    window, history, answers, sent = Window(10_000), reads(8), [], []
    for n in range(8):
        call = Call(items.format_for("gpt-5.6", responses=False), "gpt-5.6", history)
        packed = adapter.begin(window, call)
        sent = packed.outgoing()
        assert [entry.at for entry in sent][len(sent) - 2 * n :] == [*range(17, len(history))]
        record = packed.exchange.record
        tokens = record.size + sum(message.tokens for message in packed.exchange.hidden)
        assert tokens * record.ratio <= 10_000
        history.append(items.item("assistant", items.call(f"r{n}", "hotset_recall", {})))
        packed.finish(history[-1:], None)
        answers.append(adapter.recall(packed, {"grep": "def "}).text)
        history.append(items.result(f"r{n}", answers[-1]))

    assert "def " in answers[0] and answers[-1] == EXHAUSTED
