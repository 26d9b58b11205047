from hotset import Window
from hotset.integrations import adapter, items
from hotset.integrations.adapter import Call
from tests.integrations.test_adapter import reads
from tests.providers import file_text


def test_a_recall_that_the_host_runs_is_charged_and_saves_nothing():
    window, history = Window(100_000), reads(2)

    def send(*reply):
        call = Call(items.format_for("gpt-5.6", responses=False), "gpt-5.6", history)
        packed = adapter.begin(window, call)
        history.append(items.item("assistant", *reply))
        packed.finish(history[-1:], items.usage(packed.exchange.record.size, 0, 0, 9))
        return window.stats()["total"]

    before = send(items.call("r", "hotset_recall", {"query": "queue"}))
    history.append(items.result("r", file_text("recalled", 2_000)))
    after = send(items.text("Done."))

    assert after["recalls"] == 1
    assert after["tokens_without"] == before["tokens_without"]
    assert after["saved"] < 0
