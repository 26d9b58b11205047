"""A warning about the budget names the true cause, and only that."""

import re

import pytest

import hotset
from tests.providers import file_text

LONG = file_text("long", 4_000)
THOUGHT = {"type": "thinking", "thinking": LONG, "signature": "sealed"}


def said(*contents):
    roles = ("user", "assistant")
    return {"messages": [{"role": roles[n % 2], "content": c} for n, c in enumerate(contents)]}


def warning(request, **options):
    window = hotset.Window(2_000, format="messages", **options)
    window.pack({"model": "claude-opus-4-6", "max_tokens": 100} | request)
    return window.report.warnings[0]


@pytest.mark.parametrize(
    ("cause", "request_"),
    [
        ("system text", said("Hi") | {"system": LONG}),
        ("tool definitions", said("Hi") | {"tools": [{"name": "crm", "description": LONG}]}),
        ("the user's messages", said(LONG)),
        ("evictable text", said(hotset.evictable(LONG) + "Well?")),
        ("thinking", said("Hi", [THOUGHT, {"type": "text", "text": "Hello"}], "Well?")),
    ],
)
def test_one_large_thing_is_named_alone(cause, request_):
    text = warning(request_, keep_thinking=True)

    assert re.search(rf"The largest: {cause} \([\d,]+ tokens\)\.$", text)


def test_long_chat_is_told_of_memory():
    assert "With long-term memory on" in warning(said(*(file_text(n, 300) for n in range(21))))
