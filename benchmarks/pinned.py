"""Digests of the bytes that are sent, to hold behaviour still through a change of structure.

python -m benchmarks.pinned [--write]
"""

import json
import logging
import sys
from hashlib import blake2b
from pathlib import Path

from benchmarks.other_logs import read
from benchmarks.referee import RECORDED
from hotset import Window
from tests.engine.walk import Walk
from tests.providers import APIS, Agent, Call

PINNED = Path(__file__).with_suffix(".json")


def digest(bodies):
    return blake2b(json.dumps(bodies).encode(), digest_size=8).hexdigest()


def recorded(conversation, api):
    now, sent = [0], []
    agent, window = Agent("", api, stream=False), Window(30_000, clock=lambda: now[0])
    agent.say("Go.")
    calls = {}
    for step in conversation["steps"][:70]:
        for item in step["input"]:
            if "id" not in item:
                agent.say(item["text"])
            elif item["id"] in calls:
                agent.recite(calls[item["id"]], item["text"])
        calls = {
            call["id"]: Call(call["name"], call["input"], call["id"]) for call in step["calls"]
        }
        now[0] = step["at"]
        sent.append(digest(window.pack(agent.body())))
    return digest(sent)


def walked(api, seed):
    prompts = Walk(api, seed).run(30).rig.model.prompts
    return digest([[(part.digest, part.mark) for part in prompt.parts] for prompt in prompts])


def main():
    logging.disable(logging.WARNING)
    found = {f"walk {api} {seed}": walked(api, seed) for api in APIS for seed in range(5)}
    for number, conversation in enumerate(read(RECORDED)[::8]):
        found[f"recorded {number}"] = recorded(conversation, APIS[number % len(APIS)])
    if "--write" in sys.argv:
        PINNED.write_text(json.dumps(found, indent=1) + "\n")
    changed = [name for name, old in json.loads(PINNED.read_text()).items() if found[name] != old]
    sys.exit(f"Changed: {', '.join(changed)}" if changed else 0)


if __name__ == "__main__":
    main()
