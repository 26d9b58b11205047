from tests.faults.thread import Thread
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
