"""In work that is not programming, what was found out outlasts the scripts that found it."""

import random
from pydoc_data.topics import topics

import pytest

from tests.engine.rig import Rig
from tests.providers import Call, Reply

TOWNS = ("Bergen", "Tromso", "Narvik", "Alesund", "Bodo", "Molde")
STEPS = 30


def script(step):
    lines = [
        f"for row in soup.select('table')[{step}].select('tr')[{n}:]: print(row.text.strip())"
        for n in range(20)
    ]
    return "python - << 'EOF'\n" + "\n".join(lines) + "\nEOF"


def finding(step):
    return f"The {TOWNS[step % 6]} harbour's pier {step} opened on {1990 + step}-03-14"


def test_findings_outlast_their_scripts():
    rig = Rig("messages", budget=10_000)
    agent = rig.agent().say("Find out when each harbour's piers opened.")
    for step in range(STEPS):
        call = Call("Bash", {"command": script(step)})
        rig.ask(agent, Reply(calls=[call]))
        agent.give(call, f"{finding(step)}, after {step + 2} years of work by the county. " * 3)
    rig.ask(agent)

    found = sum(finding(step) in rig.seen.text for step in range(STEPS))
    scripts = sum(f"[{step}].select('tr')[12:]" in rig.seen.text for step in range(STEPS))
    assert found > STEPS / 2 > scripts


PROSE = [
    " ".join(part.split())
    for topic in topics.values()
    for part in topic.split("\n\n")
    if len(part) > 200
]
ANSWERS = {
    "in other words": (
        "How long is the warranty on the Kestrel heat pump in Norway?",
        "Norwegian buyers of a Kestrel are covered for eleven years.",
    ),
    "inflected": (
        "Какая гарантия на тепловой насос в Норвегии?",
        "Норвегия установила срок гарантии на тепловые насосы: одиннадцать лет.",
    ),
    "unspaced": ("挪威的热泵保修期是多久", "在挪威热泵的保修期为安装之日起十一年。"),
}


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("kind", ANSWERS)
def test_answer_outlasts_the_prose_that_follows_it(kind, seed):
    (question, answer), pick = ANSWERS[kind], random.Random(seed)
    rig = Rig("messages", budget=8_000)
    agent = rig.agent().say(question)
    for step in range(10):
        page, call = pick.sample(PROSE, 20), Call("fetch_page", {"url": f"/{step}"})
        page[10] += f" {answer}" * (step == 0)
        rig.ask(agent, Reply(calls=[call]))
        agent.give(call, "\n\n".join(page))
    rig.ask(agent)

    assert answer in rig.seen.text
