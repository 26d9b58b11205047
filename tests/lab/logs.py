"""Small logs, written as each tool writes its own."""

import json
from datetime import UTC, datetime
from itertools import count

from hotset.cli import main
from hotset.logs.events import EventKind
from hotset.logs.readers import logs_in

MODEL = "claude-sonnet-4-6"


def stamp(seconds):
    return datetime.fromtimestamp(1_770_000_000 + seconds, UTC).isoformat()


def write(path, *records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def conversations(path):
    return [each for log in logs_in(path) for each in log.conversations() if each.events]


def outline(conversation):
    """Each event as its kind and text, in brackets if it is a copy."""
    shown = [(e.copied, f"{e.kind.name.lower()} {e.text}".strip()) for e in conversation.events]
    return [f"({text})" if copied else text for copied, text in shown]


def usages(conversation):
    replies = [e for e in conversation.events if e.kind is EventKind.REPLY and not e.copied]
    return [(u.input, u.cache_read, u.output) for reply in replies if (u := reply.usage)]


def source(name, lines=60):
    return "\n".join(f"def {name}_part_{n}(value): return value + {n}" for n in range(lines))


class ClaudeLog:
    """Usage follows the text, at three characters a token after 2,000 of system text."""

    def __init__(self, name="s", model=MODEL):
        self.name, self.model, self.lines, self.ids = name, model, [], count()
        self.tokens, self.cached, self.paused = 2_000, 0, 0

    def line(self, kind, **fields):
        number = next(self.ids)
        parent = self.lines[-1]["uuid"] if self.lines else None
        common = {"uuid": f"{self.name}-{number}", "parentUuid": parent, "sessionId": self.name}
        self.lines.append(
            {"type": kind, "timestamp": stamp(number + self.paused), **common, **fields}
        )
        return self

    def user(self, content, **fields):
        self.tokens += len(str(content)) // 3
        return self.line("user", message={"role": "user", "content": content}, **fields)

    def reply(self, *content, **fields):
        usage = {
            "input_tokens": 3,
            "cache_read_input_tokens": self.cached,
            "cache_creation_input_tokens": self.tokens - self.cached,
            "output_tokens": 40,
        }
        self.cached, self.tokens = self.tokens, self.tokens + len(str(content)) // 3
        parts = [{"type": "text", "text": c} if isinstance(c, str) else c for c in content]
        message = {"id": f"m{len(self.lines)}", "model": self.model, "usage": usage}
        return self.line("assistant", message=message | {"content": parts}, **fields)

    def call(self, tool, result, **arguments):
        id = f"t{len(self.lines)}"
        self.reply({"type": "tool_use", "id": id, "name": tool, "input": arguments})
        return self.user([{"type": "tool_result", "tool_use_id": id, "content": result}])

    def read(self, *names, lines=60):
        for name in names:
            self.call("Read", source(name, lines), file_path=f"/src/{name}.py")
        return self

    def pause(self, seconds):
        """Long enough for the cache to go cold."""
        self.paused, self.cached = self.paused + seconds, 0
        return self

    def compact(self):
        self.tokens, self.cached = 2_000, 0
        self.line("system", subtype="compact_boundary", parentUuid=None)
        return self.user("The story so far.", isCompactSummary=True)

    def save(self, path):
        return write(path, *self.lines)


def simple(name="s", model=MODEL):
    return ClaudeLog(name, model).user("Fix it.").read("a", "b", "c").reply("a_part_1 is fixed.")


def run(words):
    """Raises SystemExit, with the message, only if the command failed."""
    try:
        main(words)
    except SystemExit as ending:
        if ending.code:
            raise


def run_text(capsys, *words):
    """With each run of blanks as one, so that the terminal's width makes no difference."""
    run(list(map(str, words)))
    return " ".join(capsys.readouterr().out.split())


def run_json(capsys, *words):
    run([*map(str, words), "--json"])
    return json.loads(capsys.readouterr().out)
