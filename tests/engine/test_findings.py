"""In work that is not programming, what was found out outlasts the scripts that found it."""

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
