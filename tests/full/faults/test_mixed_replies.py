import copy
from itertools import pairwise

from tests.full.faults.thread import BUDGET, Thread
from tests.providers import Call, Reply, file_text


def test_results_of_a_recall_and_a_call_in_one_reply_each_leave_as_themselves(provider, proxy):
    thread = Thread(provider, proxy.url, "mixed")
    thread.fill(8)
    recall = Call("hotset_recall", {"ref": next(iter(thread.known)), "lines": "1-2"})
    read = Call("Read", {"file_path": "beside.py"})
    thread.ask(Reply(thinking="Both.", calls=[recall, read]))
    thread.give(read, thread.own(file_text("beside", 2_000)))

    for _ in range(30):
        thread.read()
        assert "beside.py" not in thread.seen.results.get(recall.id, "")
        if not thread.is_whole(read):
            break
    assert thread.outputs[read.id] in thread.recall(ref=thread.ref(read))


def test_recall_that_needs_room_is_counted_and_cached_under_opencodes_marks(provider, proxy):
    thread = Thread(provider, proxy.url, "marked")
    plain = thread.agent.body

    def with_the_last_two_messages_marked():
        body = copy.deepcopy(plain())
        for message in body["messages"][-2:-1]:
            if isinstance(message["content"], list):
                message["content"][-1]["cache_control"] = {"type": "ephemeral"}
        return body

    thread.agent.body = with_the_last_two_messages_marked
    # So large that it cannot fit beside a window of any likely size.
    large = thread.read(tokens=BUDGET * 2 // 5)
    thread.fill(8)
    thread.push_out(large)
    ref = thread.ref(large)
    for _ in range(10):
        thread.read()
        assert thread.outputs[large.id] in thread.recall(ref=ref)
        if not thread.seen.extends(thread.prompts[-2]):
            break
    assert not thread.seen.extends(thread.prompts[-2]) and thread.seen.parts[-1].mark
    assert proxy.ledger()["rewrites"] == sum(not b.extends(a) for a, b in pairwise(thread.prompts))
