from hotset.lab.uses import LoggedWindow, steps_of
from hotset.logs.events import Call, Event, EventKind
from tests.lab.logs import ClaudeLog, conversations, source


def window_of(log, tmp_path):
    (conversation,) = conversations(log.save(tmp_path / "log.jsonl"))
    return LoggedWindow(conversation.events)


def files_used(log, tmp_path):
    window = window_of(log, tmp_path)
    return [window.trace.names[block] for block in window.steps[-1].uses]


def started():
    return ClaudeLog().user("Fix it.").read("a", "b", "c")


def test_a_name_uses_the_block_that_showed_it_and_every_step_uses_the_task(tmp_path):
    assert files_used(started().reply("Look at a_part_3."), tmp_path) == ["", "/src/a.py"]


def test_prose_and_the_newest_result_use_nothing_old(tmp_path):
    assert files_used(started().reply("We return the value of c_part_1."), tmp_path) == [""]


def test_only_the_newest_block_to_show_a_name_is_used(tmp_path):
    log = started().call("Grep", "a_part_3", path="/found").read("d").reply("a_part_3")

    assert files_used(log, tmp_path) == ["", "/found"]


def test_an_edit_uses_the_read_of_its_file_however_the_path_is_spelt(tmp_path):
    log = started().call("Edit", "ok", file_path="src/b.py", new_string="pass")

    assert files_used(log, tmp_path) == ["", "/src/b.py"]


def test_the_same_text_again_is_the_same_block(tmp_path):
    window = window_of(started().read("a"), tmp_path)

    assert window.trace.compulsory == 4
    assert window.trace.keys[-1] == 1
    assert window.rereads == {"/src/a.py": 1}


def test_sizes_and_overhead_come_from_usage(tmp_path):
    window = window_of(started().reply("Done."), tmp_path)

    assert abs(window.overhead - 2_000) < 30
    assert abs(window.trace.sizes[1] / (len(source("a")) / 3) - 1) < 0.1


def test_a_result_answers_the_latest_open_call_with_its_id():
    replies = [Event(EventKind.REPLY, calls=[Call("1", name, {})]) for name in ("first", "second")]

    _, first, second = steps_of([*replies, Event(EventKind.RESULT, "x", call_id="1")])

    assert first.exchanges[0].result is None
    assert second.exchanges[0].result.text == "x"
