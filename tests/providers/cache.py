"""The vendors' prompt caches."""

import json
import re
from itertools import accumulate, groupby

from .models import claude_version
from .prompt import Usage, digest

LOOKBACK = 20
LIFETIMES = {"5m": 300, "30m": 1_800, "1h": 3_600, "12h": 43_200}
CLAUDE_MINIMUM = {("opus", (4, 6)): 4_096, ("opus", (4, 7)): 2_048, ("haiku", (4, 5)): 4_096}
OPENAI_MINIMUM = 1_024


class PromptCache:
    def __init__(self):
        self.entries = {}  # a prefix's key -> (when it expires, its lifetime)

    def bill(self, prompt, now):
        """Read and write the cache for one request."""
        rules = _anthropic if prompt.api == "messages" else _openai
        salt, minimum, probes, marks, writes_billed = rules(prompt)
        keys = _prefix_keys(prompt, salt)
        sizes = list(accumulate(part.tokens for part in prompt.parts))
        live = {at for at, key in enumerate(keys) if self.entries.get(key, (0,))[0] > now}
        marks = {at: ttl for at, ttl in marks.items() if sizes[at] >= minimum}
        hits = live.intersection(probes)
        last_long = max((at for at, ttl in marks.items() if ttl == "1h"), default=-1)
        if last_long > max(hits, default=-1):
            hits = {at for at in hits if self.entries[keys[at]][1] == "1h"}
        hit = max(hits, default=-1)

        renewed = {at: self.entries[keys[at]][1] for at in live if at <= hit}
        for at, ttl in (marks | renewed).items():
            self.entries[keys[at]] = (now + LIFETIMES[ttl], ttl)

        def upto(*positions):
            return sizes[max(positions)] if max(positions) >= 0 else 0

        read, long = upto(hit), upto(hit, last_long)
        written = upto(hit, *marks) if writes_billed else read
        return Usage(prompt.tokens - written, read, written - long, long - read)


def _prefix_keys(prompt, salt):
    keys, key = [], prompt.model
    for part in prompt.parts:
        key = digest(key, part.digest, "" if part.kind in ("tool", "system") else salt)
        keys.append(key)
    return keys


def _anthropic(prompt):
    body, parts = prompt.body, prompt.parts
    thinking = {k: v for k, v in (body.get("thinking") or {}).items() if k != "block_binding"}
    if thinking == {"type": "adaptive"}:
        thinking = {}
    images = any(item["type"] == "image" for part in parts for item in part.attachments)
    effort = (body.get("output_config") or {}).get("effort")
    salt = json.dumps([body.get("tool_choice"), thinking, effort, body.get("speed"), images])

    # A run of calls, or of results, is one position.
    runs = groupby(
        enumerate(parts), lambda p: p[1].kind if p[1].kind in ("call", "result") else p[0]
    )
    position = {at: n for n, (_, run) in enumerate(runs) for at, _ in run}
    marks = {at: part.mark for at, part in enumerate(parts) if part.mark}
    probes = [
        at for mark in marks for at in range(mark + 1) if position[mark] - position[at] < LOOKBACK
    ]
    family, version = claude_version(prompt.model)
    usual = 512 if version >= (5, 0) and (family, version) != ("sonnet", (5, 0)) else 1_024
    return salt, CLAUDE_MINIMUM.get((family, version), usual), probes, marks, True


def _openai(prompt):
    parts, salt = prompt.parts, prompt.body.get("prompt_cache_key") or ""
    named = re.search(r"gpt-(\d+)(?:\.(\d+))?", prompt.model)
    if not named or (int(named[1]), int(named[2] or 0)) < (5, 6):
        everywhere = range(len(parts))
        return salt, OPENAI_MINIMUM, everywhere, dict.fromkeys(everywhere, "5m"), False

    options = prompt.body.get("prompt_cache_options") or {}
    kinds = [part.kind for part in parts]
    endings = [
        at
        for at, kind in enumerate(kinds)
        if kind in ("user", "result") and kinds[at + 1 : at + 2] != [kind]
    ]
    opening = [at - 1 for at, kind in enumerate(kinds) if kind not in ("tool", "system") and at][:1]
    explicit = [at for at, part in enumerate(parts) if part.mark]
    automatic = [] if options.get("mode") == "explicit" else endings[-1:]
    marks = dict.fromkeys(opening + (explicit + automatic)[-4:], options.get("ttl", "30m"))
    probes = endings[-LOOKBACK - 1 :] + opening + explicit[-50:]
    return salt, OPENAI_MINIMUM, probes, marks, True
