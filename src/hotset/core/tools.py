"""What a tool call did, as far as its name and arguments tell."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import Any

from msgspec import Struct

from hotset.core import jsonio
from hotset.core.blocks import digest
from hotset.core.policy import Source
from hotset.core.text import Span, shorten

RECALL_TOOL = "hotset_recall"
LABEL_CHARS = 160
LONGEST_NAME = 128
MOST_PATHS = 64

_SOURCES = {
    Source.RECALL: RECALL_TOOL,
    Source.ANSWER: r"ask_?user\w*|question|request_user_input|ask_followup_question",
    Source.PLAN: r"todo_?write|write_todos|update_plan|exit_?plan_?mode|task_?(create|update|list)",
    Source.SKILL: r"(load_|activate_|use_)?skill",
    Source.COMMAND: r"bash\w*|\w*shell\w*|exec\w*|write_stdin|run_?(command|terminal\w*)|terminal",
    Source.REPORT: r"task|agent|task_?output|wait_agent|web_?(fetch|search)",
    Source.EDIT: r"(multi|notebook)?_?edit\w*|(write|create)(_?file)?|\w*patch|\w*replace\w*",
    Source.READ: r"(read|view|open|cat)(_\w+|file)?|get_file\w*",
    Source.SEARCH: r"\w*(grep|glob|search|find)\w*|ls|list\w*",
}
_BY_NAME = [(source, re.compile(pattern)) for source, pattern in _SOURCES.items()]
_PATH_KEYS = ("file_path", "filePath", "path", "notebook_path", "filename", "file", "target_file")
_COMMAND_KEYS = ("command", "cmd", "keystrokes")
_LABEL_KEYS = ("pattern", "query", "url", "ref", "subject", "description", "skill", "name")
SUBJECT_KEYS = (*_PATH_KEYS, *_COMMAND_KEYS, "pattern", "query", "url")

_STARTS = r"(?:^|&&|[;\n(\"'`]|-l?c )\s{0,8}"
_READS = re.compile(_STARTS + r"(?:cat|sed -n|head|tail|nl|bat|less|Get-Content)\s+(?![<>])")
_SEARCHES = re.compile(_STARTS + r"(?:rg|grep|find|fd|ls|tree|git grep|git ls-files)\b")
_WRITES = re.compile(r"\bapply_patch\b|\bsed -i|\bcat\s+>|\btee\s")
_SCRIPTED = re.compile(r"""exec_command\(\{\s*"?cmd"?:\s*(["'`])((?:\\.|(?!\1)[^\\])*+)\1""")
_PATCHED = re.compile(r"\*\*\* (?:Add|Update|Delete) File: ([^\n\\]+)")
_FILE = re.compile(r"(?<![\w./@~-])[\w./@~-]{0,200}\w\.[A-Za-z]\w{0,7}(?![\w/(])")


class Action(Struct, frozen=True):
    tool: str
    source: Source
    label: str
    """The tool and its subject, on one line."""
    paths: tuple[str, ...] = ()
    request: str = ""
    """The same for two calls that ask for the same thing."""


@lru_cache(maxsize=1024)
def _source_of(name: str) -> Source:
    return next((found for found, names in _BY_NAME if names.fullmatch(name)), Source.OTHER)


def describe(tool: str, arguments: Any) -> Action:
    source = _source_of(tool.rpartition("__")[2][:LONGEST_NAME].lower())
    fields = arguments if isinstance(arguments, dict) else {"command": arguments}
    path, command = _first(fields, _PATH_KEYS), _first(fields, _COMMAND_KEYS)
    paths = [path] if path else _PATCHED.findall(command or _first(fields, ("input", "patchText")))
    if source is Source.EDIT and command == "view":
        source = Source.READ
    if source is Source.COMMAND:
        opening = command[:2000]
        source = _command_source(opening)
        paths = paths or files_named(opening)[:8]
        # Codex's `exec` takes a script, and the commands in it say more than its first words.
        subject = "; ".join(found[1] for found in _SCRIPTED.findall(opening)) or command
    else:
        subject = " ".join(filter(None, [_first(fields, _LABEL_KEYS), *paths]))
        if source is Source.READ and fields.get("offset"):
            subject += f" from {fields['offset']}"
    label = shorten(f"{tool} {subject or arguments_text(arguments)}", LABEL_CHARS)
    asked = command or arguments_text(arguments)
    distinct = tuple(dict.fromkeys(paths))[:MOST_PATHS]
    return Action(tool, source, label, distinct, digest(tool, path, asked))


def _command_source(command: str) -> Source:
    if _WRITES.search(command):
        return Source.EDIT
    if _READS.search(command):
        return Source.READ
    return Source.SEARCH if _SEARCHES.search(command) else Source.COMMAND


def _first(fields: dict[str, Any], keys: tuple[str, ...]) -> str:
    for key in filter(fields.__contains__, keys):
        value = fields[key]
        if isinstance(value, list):
            value = " ".join(map(str, value))
        if value and isinstance(value, str):
            return value
    return ""


def arguments_text(value: Any) -> str:
    """Arguments to be read: strings stand unescaped, in an order that re-spelling cannot change."""
    if isinstance(value, str):
        return value
    if isinstance(value, dict):
        texts = [(key, arguments_text(value[key])) for key in sorted(value)]
        return "\n".join(key + (":\n" if "\n" in text else ": ") + text for key, text in texts)
    if isinstance(value, list):
        return "\n".join(map(arguments_text, value))
    return jsonio.dumps(value).decode()


def argument_spans(arguments: Any, lines: Sequence[str]) -> list[tuple[str, Span]]:
    """Where each argument stands in the lines of `arguments_text`. A bare string has no name."""
    numbers = {at: n for n, at in enumerate(accumulate(map(len, lines), initial=0))}
    starts, at = {0: ""}, 0
    for key, chars in _stretches(arguments):
        if key is not None and at in numbers:
            starts[numbers[at]] = key
        at += chars
    return list(zip(starts.values(), pairwise([*starts, len(lines)]), strict=True))


def _stretches(value: Any) -> Iterator[tuple[str | None, int]]:
    """The length of each name and each plain value in `arguments_text`, with what follows it."""
    if value and isinstance(value, dict):
        for key in sorted(value):
            yield key, len(key) + len(": ")
            yield from _stretches(value[key])
    elif value and isinstance(value, list):
        for item in value:
            yield from _stretches(item)
    else:
        yield None, len(arguments_text(value)) + len("\n")


def files_named(text: str) -> list[str]:
    return _FILE.findall(text)


def file_key(path: str) -> str:
    """Tools spell one file as absolute and as relative; its last two parts are the same in both."""
    return "/".join(path.replace("\\", "/").removeprefix("./").split("/")[-2:])
