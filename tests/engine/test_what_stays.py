"""Which parts of a result outlast the others: ids, answers to a question, and not copies."""

import json

import numpy as np
import pytest

from hotset import Window
from hotset.base.text import words
from tests.engine.rig import Rig
from tests.providers import Agent, Call, file_text

SCRIPT = "".join(f"print('the step numbered {n} of the long script')\n" for n in range(30))
FINDINGS = [f"The harbour numbered {n} was opened in the year {1950 + n}." for n in range(30)]


class Results:
    """All that the first result has is hot, and nothing else is."""

    def weigh(self, table):
        return 0.5 * np.array([piece.step == 1 for piece in table.pieces.all])[table.pages.piece]


class Lukewarm:
    """Pages fill the room that old steps would have had in place, but not that of their entries."""

    def weigh(self, table):
        return np.full(table.pages.count, 0.06)


class Nothing:
    def weigh(self, table):
        return np.zeros(table.pages.count)


def after_eviction(policy, *rounds):
    agent = Agent("", "chat", stream=False).say("Go.")
    for call, output in rounds:
        agent.recite(call, output)
    for n in range(8):
        agent.recite(Call("Bash", {"command": f"./job {n}"}), file_text(n, 1_500))
    rig = Rig("chat", policy=policy, budget=7_000)
    rig.ask(agent)
    return rig.seen.text


def test_what_a_terminal_echoes_of_a_command_leaves_and_its_output_stays():
    command = f"python - << 'EOF'\n{SCRIPT}EOF"
    echoed = "".join(f"> {line}\n" for line in SCRIPT.splitlines())
    quoted = "> Said the first reviewer, in a line that nobody typed."
    screen = f"$ python - << 'EOF'\n{echoed}> EOF\n{quoted}\n" + "\n".join(FINDINGS)

    text = after_eviction(Results(), (Call("Bash", {"command": command}), screen))

    assert "> print(" not in text
    assert quoted in text and all(finding in text for finding in FINDINGS)


def test_a_copy_of_the_result_in_json_leaves_and_other_json_stays():
    found, other = "\n".join(FINDINGS), "\n".join(FINDINGS).replace("harbour", "airfield")
    output = f"{found}\n{json.dumps({'text': found})}\nAlso:\n{json.dumps({'text': other})}"

    text = after_eviction(Results(), (Call("lookup", {"name": "harbours"}), output))

    assert text.count(FINDINGS[15]) == 1 and "airfield numbered 15" in text


@pytest.mark.parametrize("count", [1, 2, 6])
@pytest.mark.parametrize("spell", [json.dumps, str], ids=["json", "python"])
def test_the_ids_of_a_list_that_has_left_are_named(count, spell):
    flights = [{"flight_number": f"HAT{n:03}", "note": "On time. " * 30} for n in range(count)]

    text = after_eviction(Nothing(), (Call("find_flights", {"to": "BOS"}), spell(flights)))

    listed = ", ".join(flight["flight_number"] for flight in flights)
    assert f"[… has flight_number {listed}]" in text and "On time." not in text


@pytest.mark.parametrize("odd", ["A 1044", "999", 1044])
def test_a_field_with_an_id_that_cannot_be_listed_is_not_listed(odd):
    orders = [{"order_id": name, "note": "On time. " * 30} for name in ("A1042", odd, "A1045")]

    text = after_eviction(Nothing(), (Call("find_orders", {"for": "kim"}), json.dumps(orders)))

    assert "3 records" in text and "has order_id" not in text


@pytest.mark.parametrize(("first", "place"), [("make", "there"), ("cd web && make", "in /srv/app")])
def test_there_is_said_only_where_it_can_mean_one_folder(first, place):
    given = {"workdir": "/srv/app", "justification": "It has to be built anew. " * 60}
    calls = [Call("exec_command", {"cmd": cmd} | given) for cmd in (first, "rm a")]
    failure = "Process exited with code 1\nerror: no such thing"
    listing = Call("Bash", {"command": "ls"}), "a.py"

    text = after_eviction(None, listing, *((call, failure) for call in calls))

    assert f"`{first}` in /srv/app" in text and f"`rm a` {place}" in text


def test_a_part_of_a_long_list_of_ids_does_not_pass_for_all():
    flights = [{"flight_number": f"HAT{n:03}", "note": "On time."} for n in range(40)]

    text = after_eviction(Nothing(), (Call("find_flights", {"to": "BOS"}), json.dumps(flights)))

    assert "40 records" in text and "has flight_number" not in text


def test_a_folder_is_named_once_for_commands_that_run_in_it_in_a_row():
    places = ["/srv/first", "/srv/a", "/srv/a", "/srv/b"]
    calls = [Call("shell", {"command": f"make {n}", "workdir": at}) for n, at in enumerate(places)]

    text = after_eviction(Lukewarm(), *((call, file_text("built", 900)) for call in calls))

    ran = [line.partition(" (")[0] for line in text.splitlines() if "Ran `make" in line]
    assert [line.rpartition("` ")[2] for line in ran[-3:]] == ["in /srv/a", "there", "in /srv/b"]


def test_a_question_brings_back_its_answer_where_no_cache_is_at_stake():
    now, fact = [0], "INFO the ledger service listens on port 48213"
    window, agent = Window(6_000, clock=lambda: now[0]), Agent("", "messages").say("Read the logs.")
    for host in range(20):
        lines = [f"INFO worker {host}-{n} finished a batch of {n * host} jobs" for n in range(80)]
        lines[40] = fact if host == 3 else f"INFO the printer of hall {host} has run out of paper"
        agent.recite(Call("Bash", {"command": f"logs --host node{host}"}), "\n".join(lines))
        before = json.dumps(window.pack(agent.body()))
    agent.history.append({"role": "assistant", "content": "I have read them."})
    now[0] = 2 * 3600

    after = json.dumps(window.pack(agent.say("Which port has the ledger service?").body()))

    assert fact not in before and fact in after


def test_words_are_found_in_scripts_without_spaces():
    assert {"竣工", "海外"} <= set(words("2025年海外项目竣工"))


def lines_of(*rounds):
    """The digest's lines for those calls. The first step stays in place, to hold the digest."""
    text = after_eviction(Lukewarm(), (Call("Bash", {"command": "ls"}), "a.py"), *rounds)
    return [line for line in text.splitlines() if line[:1] == "[" and line[1:2].isdigit()]


def test_only_a_long_result_or_a_failure_spends_a_ref_on_its_line():
    outputs = [file_text("a", 300), file_text("b", 2_000), f"Exit code 1\n{file_text('c', 300)}"]

    lines = lines_of(*((Call("Bash", {"command": f"make {n}"}), o) for n, o in enumerate(outputs)))

    assert ["hotset:" in line for line in lines[:3]] == [False, True, True]


def test_an_edits_confirmation_is_not_offered_for_recall_however_long_its_path():
    path = "/srv/" + "a-long-folder/" * 12 + "tax.py"
    edit = Call("Write", {"file_path": path, "content": file_text("tax", 900)})

    (line, *_) = lines_of((edit, f"File created successfully at: {path}"))

    assert "→ done" in line and "characters" not in line


def test_a_runners_tally_stays_with_its_total():
    tally = " 5 pass\n 1 fail\n 20 expect() calls\nRan 6 tests across 2 files.\n"
    output = f"{file_text('log', 900)}\n{tally}{file_text('log', 200)}\n 2 files changed"

    text = after_eviction(Nothing(), (Call("Bash", {"command": "./check"}), output))

    assert " 5 pass\n 1 fail\n" in text and "Ran 6 tests" in text


def test_a_shells_empty_prompts_leave():
    prompt = "root@0f3a9c1e-77b2-4d0e-9a51-c2f8e6d41b07:/work# "
    screen = "\n".join([f"{prompt}./harbours", *FINDINGS, *[prompt] * 5, ""])

    text = after_eviction(Results(), (Call("Bash", {"command": "./harbours"}), screen))

    assert text.count(prompt.strip()) == 1 and all(finding in text for finding in FINDINGS)


def test_the_totals_that_a_script_ends_with_are_its_outcome():
    output = "\n".join(FINDINGS) + "\nHarbours found in all: 30\nSaved.\n"

    text = after_eviction(Nothing(), (Call("Bash", {"command": "./harbours"}), output))

    assert "Harbours found in all: 30" in text and FINDINGS[3] not in text


def test_ids_outlast_fresher_results_in_a_small_window():
    agent = Agent("", "chat", stream=False).say("Move all of my bookings to economy.")
    for n in range(14):
        booking = {"payment_id": f"card_{n:04}", "note": f"Seat {n} is by the window. " * 50}
        agent.recite(Call("get_booking", {"booking": n}), json.dumps(booking))
    rig = Rig("chat", budget=2_500)

    rig.ask(agent)

    assert all(f"card_{n:04}" in rig.seen.text for n in range(14)) and rig.seen.tokens <= 2_500
