"""What each model allows."""

import re


def claude_version(model):
    named = re.search(r"(opus|sonnet|haiku|fable|mythos)-(\d)(?:-(\d)\b)?", model)
    return (named[1], (int(named[2]), int(named[3] or 0))) if named else ("other", (5, 0))


def is_newest(model):
    family, version = claude_version(model)
    return version >= ((5, 1) if family in ("fable", "mythos") else (5, 5))


def reasons(model):
    return not model.startswith("gpt-4")


def binds_thinking(model):
    return is_newest(model) or "binding" in model


def takes_system_messages(model):
    family, version = claude_version(model)
    return version >= (4, 8) and (family, version) != ("sonnet", (5, 0))
