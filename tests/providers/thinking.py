"""Thinking signatures. Each carries what it is bound to, so the mock remembers nothing."""

import base64
import json

from .models import binds_thinking
from .prompt import Rejected, digest, new_id, require

BETA = "thinking-binding-controls-2026-08-01"
UNBOUND = "The block is bound to a different conversation"


def seal(*fields):
    payload = [new_id(""), *fields]
    return base64.b64encode(json.dumps([*payload, digest(*payload)]).encode()).decode()


def unseal(token):
    """The sealed fields, or None for a token that this provider did not make."""
    try:
        *payload, check = json.loads(base64.b64decode(token))
        return payload[1:] if check == digest(*payload) else None
    except (ValueError, TypeError):
        return None


def signature_of(block):
    return block.get("signature") or block.get("data") or ""


class Chain:
    """What a thinking block at this point of a prompt is bound to."""

    def __init__(self, parts=()):
        self.prefix, self.previous, self.adjacent = "", "", False
        for part in parts:
            self.add(part)

    def add(self, part):
        self.adjacent = part.kind == "thinking"
        if self.adjacent:
            self.previous = digest(signature_of(part.raw))
        elif part.kind == "call":
            # Key order matters to the cache, but not to the binding.
            arguments = json.dumps(part.raw["input"], sort_keys=True)
            self.prefix = digest(self.prefix, part.id, part.name, arguments)
        else:
            self.prefix = digest(self.prefix, part.digest)

    def sign(self, text):
        return seal(digest(text), self.prefix, self.previous, "adjacent" if self.adjacent else "")

    def admits(self, prefix, previous, adjacent):
        no_gap = self.previous in ("", previous)
        return prefix == self.prefix and no_gap and bool(adjacent) == self.adjacent


def check_thinking(prompt):
    """Move spoiled blocks to `prompt.dropped` where the request allows it, or else refuse."""
    setting = prompt.body.get("thinking") or {}
    binding = setting.get("block_binding")
    if binding is not None:
        betas = prompt.headers.get("anthropic-beta", "").replace(" ", "").split(",")
        require(BETA in betas, "thinking.block_binding: Extra inputs are not permitted")
        require(setting.get("type") in ("enabled", "adaptive"), "block_binding needs thinking on")
    behaviour = (binding or {}).get("prefix_mismatch_behavior", "error")
    require(behaviour in ("error", "drop_block"), "prefix_mismatch_behavior: unknown value")

    binds, chain, kept = binds_thinking(prompt.model), Chain(), []
    for part in prompt.parts:
        if part.kind == "thinking":
            invalid = f"{part.path}: Invalid `signature` in `thinking` block"
            sealed = unseal(signature_of(part.raw))
            require(sealed and sealed[0] == digest(part.text), invalid)
            if binds and not chain.admits(*sealed[1:]):
                if behaviour == "error":
                    raise Rejected(f"{invalid}. {UNBOUND}.")
                prompt.dropped.append(part)
                continue
        if binds:
            chain.add(part)
        kept.append(part)
    prompt.parts = kept
