"""LoCoMo and BEAM as memories and questions, and a vector cache.

LoCoMo is by Maharana et al., 2024 (CC BY-NC 4.0), and BEAM by Tavakoli et al., 2025.
"""

import json
import re
import sqlite3
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from hotset.base.tokens import count_tokens
from hotset.memory import Memory
from hotset.memory.embedding import Embedder, Vectors

BEAM_TUNING = range(1, 11)
TUNING = slice(0, 3)
HELD_OUT = slice(3, None)
VECTOR_CACHE = Path(tempfile.gettempdir(), "hotset-benchmark-vectors.db")


@dataclass(frozen=True)
class Turn:
    source: str
    text: str
    at: datetime
    tokens: int


@dataclass(frozen=True)
class Question:
    text: str
    answer: str
    category: int | str
    evidence: frozenset[str]


@dataclass(frozen=True)
class Conversation:
    turns: list[Turn]
    questions: list[Question]


def read_locomo(path: Path) -> list[Conversation]:
    """Categories 1 to 4. Evidence that names no turn is repaired where it can be, else dropped."""
    conversations = []
    for item in json.loads(path.read_bytes()):
        turns = list(_turns(item["conversation"]))
        sources = {turn.source for turn in turns}
        questions = [
            Question(qa["question"], str(qa["answer"]), qa["category"], _evidence(qa) & sources)
            for qa in item["qa"]
            if qa["category"] != 5
        ]
        conversations.append(Conversation(turns, questions))
    return conversations


def _turns(conversation):
    numbers = sorted(int(key[8:]) for key in conversation if re.fullmatch(r"session_\d+", key))
    for number in numbers:
        at = datetime.strptime(conversation[f"session_{number}_date_time"], "%I:%M %p on %d %B, %Y")
        for turn in conversation[f"session_{number}"]:
            photo = f" [shares {turn['blip_caption']}]" if turn.get("blip_caption") else ""
            text = f"{turn['speaker']}: {turn['text']}{photo}"
            yield Turn(turn["dia_id"], text, at.replace(tzinfo=UTC), count_tokens(text))


def _evidence(qa) -> frozenset[str]:
    pairs = re.findall(r"D:?(\d+):(\d+)", " ".join(qa["evidence"]))
    return frozenset(f"D{int(session)}:{int(turn)}" for session, turn in pairs)


def read_beam(folder: Path, numbers: Iterable[int]) -> list[Conversation]:
    """Those chats of a folder such as chats/100K. An abstention question has no evidence."""
    conversations = []
    for number in numbers:
        chat = folder / str(number)
        turns = list(_beam_turns(json.loads((chat / "chat.json").read_bytes())))
        sources = {turn.source for turn in turns}
        asked = json.loads((chat / "probing_questions/probing_questions.json").read_bytes())
        questions = [
            Question(qa["question"], "", kind, frozenset(_ids(qa.get("source_chat_ids"))) & sources)
            for kind, questions in asked.items()
            for qa in questions
        ]
        conversations.append(Conversation(turns, questions))
    return conversations


def _beam_turns(batches):
    at = None
    for message in (m for batch in batches for turn in batch["turns"] for m in turn):
        if anchor := message.get("time_anchor"):
            at = datetime.strptime(anchor, "%B-%d-%Y").replace(tzinfo=UTC)
        # The generator's mark at the end of a message would give its place in the plan away.
        text = f"{message['role'].title()}: {message['content'].partition(' ->->')[0]}"
        yield Turn(str(message["id"]), text, at, count_tokens(text))


def _ids(value):
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _ids(item)
    elif value is not None:
        yield str(value)


def remember(turns: list[Turn], path: Path | str, embedder: Embedder | None) -> Memory:
    memory = Memory(path, embedder=embedder)
    for turn in turns:
        memory.add(turn.text, at=turn.at, source=turn.source)
    memory.flush()
    return memory


class Cached:
    """An embedder whose results are kept on disk, so that a second run takes seconds."""

    def __init__(self, embedder: Embedder, path: Path = VECTOR_CACHE) -> None:
        self.name = embedder.name
        self._embedder = embedder
        self._db = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
        self._db.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF; CREATE TABLE IF NOT EXISTS"
            " vectors (model, text, vector, PRIMARY KEY (model, text))"
        )
        rows = self._db.execute("SELECT text, vector FROM vectors WHERE model = ?", [self.name])
        self._known = {text: np.frombuffer(vector, np.float32) for text, vector in rows}

    def __call__(self, texts: Sequence[str]) -> Vectors:
        for text in texts:
            if text not in self._known:
                self._known[text] = vector = self._embedder([text])[0]
                row = (self.name, text, vector.tobytes())
                self._db.execute("INSERT OR REPLACE INTO vectors VALUES (?, ?, ?)", row)
        return np.array([self._known[text] for text in texts])
