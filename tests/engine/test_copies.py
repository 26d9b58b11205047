"""A result that says a thing twice is sent with it once, and nothing else of it goes."""

import json

import pytest

from tests.engine.rig import RECALL, Rig
from tests.providers import Call, Reply

APIS = ("messages", "chat", "responses")
LINES = [f'Harbour {n} opened in {1950 + n}, as "港{n}".' for n in range(12)]
TEXT = "\n".join(LINES)
NUMBERED = "\n".join(f"{n}\t{line}" for n, line in enumerate(LINES, 1))
RUN, LOOK_UP = ("Bash", {"command": "./harbours"}), ("lookup", {"name": "harbours"})
READ = "Read", {"file_path": "harbours.txt"}


def with_json(shown, copy=TEXT):
    return f"{shown}\n{json.dumps({'text': copy, 'next': 'c_77'})}"


def sent(*rounds, api="chat", **settings):
    rig = Rig(api, **settings)
    agent = rig.agent().say("Go.")
    calls = [Call(*call) for call, _ in rounds]
    rig.ask(agent, Reply(calls=calls))
    for call, (_, output) in zip(calls, rounds, strict=True):
        agent.give(call, output)
    rig.ask(agent.fork())
    return [rig.seen.results[call.id] for call in calls], rig, agent


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize(("call", "shown"), [(RUN, TEXT), (LOOK_UP, TEXT), (READ, NUMBERED)])
def test_copy_in_json_goes_and_the_other_fields_stay(api, call, shown):
    (seen,), *_ = sent((call, with_json(shown)), api=api)

    assert seen == shown + '\n{"text": [repeats the lines above], "next": "c_77"}'


@pytest.mark.parametrize("label", ["", "\n[stdout]\n"])
def test_output_that_is_given_twice_goes_once(label):
    (seen,), *_ = sent((RUN, f"{TEXT}\n{label}{TEXT}\ndone"))

    assert seen == f"{TEXT}\n{label}[repeats the lines above]\ndone"


@pytest.mark.parametrize(
    ("call", "output"),
    [
        (RUN, with_json(TEXT, TEXT.replace("1955", "1855"))),
        (RUN, with_json("-5\n" + TEXT, "5\n" + TEXT)),
        (RUN, f"{TEXT}\n{TEXT.replace('1955', '1855')}"),
        (RUN, f"{TEXT}\n{json.dumps({'text': TEXT})[:-2]}\\x}}"),
        (RUN, f"{TEXT}\n{TEXT.removesuffix(LINES[-1])}"),
        (RUN, f"{TEXT}\n{TEXT.replace('Harbour 5', '  Harbour 5')}"),
        (RUN, with_json(TEXT, TEXT.replace("Harbour 5", "  Harbour 5"))),
        (RUN, with_json(TEXT, "\n".join(LINES[::2]))),
        (RUN, with_json(f"A:\n{TEXT}\nB:\n{TEXT.replace('1955', '1855')}")),
        (LOOK_UP, with_json(" ")),
        (READ, with_json(TEXT)),
        (READ, f"{NUMBERED}\n13\t{json.dumps({'text': TEXT})}"),
        (("Bash", {"command": "cat harbours.txt"}), f"{TEXT}\n{TEXT}"),
    ],
    ids=[
        *("differs", "sign", "second run differs", "broken", "row deleted", "indented"),
        *("indented in json", "some lines", "one of two", "nothing above"),
        *("file", "numbered file", "cat"),
    ],
)
def test_what_differs_or_is_a_files_own_text_is_sent_as_it_came(call, output):
    assert sent((call, output))[0] == [output]


@pytest.mark.parametrize("api", APIS)
def test_screen_that_answers_several_commands_is_sent_once(api):
    (first, second), rig, agent = sent((RUN, TEXT), (("Bash", {"command": "ls"}), TEXT), api=api)
    recall = Call(RECALL, {"ref": first.split()[-4]})

    rig.ask(agent, Reply(calls=[recall]), Reply("Found."))

    assert first.startswith("[same as the next result; ") and second == TEXT
    assert TEXT in rig.seen.results[recall.id]


def test_copy_of_a_part_says_which_part():
    (seen,), *_ = sent((LOOK_UP, with_json(TEXT, "\n".join(LINES[2:]))))

    mark = seen.removeprefix(f'{TEXT}\n{{"text": ')
    assert mark.startswith('[repeats the text above from "Harbour 2 opened')
    assert mark.endswith('in 1961, as \\"港11\\"."], "next": "c_77"}')


def test_pinned_result_does_not_point_at_one_that_can_leave():
    seen, *_ = sent((RUN, TEXT), (("shell", {"command": "ls"}), TEXT), pin_tools=["Bash"])

    assert seen == [TEXT, TEXT]
