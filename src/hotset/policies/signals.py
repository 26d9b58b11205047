"""What can be known of a page or a name that bears on whether it will be wanted again.

A signal is a few facts, each a short label with few possible values. The reuse model has one
weight for each value, so a signal is switched off by leaving its facts out.
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from math import log

from hotset.core.history import Piece, Voice
from hotset.core.policy import Source
from hotset.core.survey import Part, Survey
from hotset.core.text import Page, words

Facts = tuple[object, ...]

REACH_STEPS, OLD_STEPS = 30, 5
_STEPS = (1, 2, 4, 7, 12, 20, 35, 60, 120)
_COUNTS = (0, 1, 2, 4, 8, 16)
_SHARES = (0, 0.1, 0.3, 0.6, 0.95)
_SCORES = (0, 0.15, 0.4, 0.8, 1.5, 3, 6)
_TOKENS = (30, 60, 120, 200, 400, 1000, 3000, 8000)
_FILE_KINDS = {
    **dict.fromkeys(("md", "txt", "rst", "mdx"), "prose"),
    **dict.fromkeys(("json", "yaml", "yml", "toml", "lock", "jsonl", "log", "csv"), "data"),
}

# Each fact, in the order that Signals gives it, and the signal that it belongs to.
PIECE_FACTS = {
    "kind": "kind",
    "size": "kind",
    "file type": "kind",
    "age": "use",
    "kind and age": "use",
    "file touched": "use",
    "file edited": "use",
    "file's popularity": "use",
    "read again": "use",
    "turns since": "task",
    "file named": "task",
    "phase": "task",
    "reach": "task",
    "opening": "sleepers",
}
PAGE_FACTS = {
    "tokens": "kind",
    "place": "kind",
    "defines": "kind",
    "lines": "kind",
    "quoted": "use",
    "neighbour quoted": "use",
    "seen again": "use",
    "copies": "use",
    "names in use": "dependencies",
    "names just seen": "dependencies",
    "definition in use": "dependencies",
    "words of the request": "relevance",
    "words of the replies": "relevance",
}
MEANING_FACTS = {"near the request": "embeddings", "near the replies": "embeddings"}
NAME_FACTS = {
    "shape": "kind",
    "seen in": "kind",
    "written": "use",
    "last written": "use",
    "seen": "use",
    "last seen": "use",
    "file touched": "use",
    "file edited": "use",
    "defined": "dependencies",
    "phase": "task",
    "reach": "task",
}


def _band(value: float, edges: Sequence[float]) -> int:
    return bisect_left(edges, value)


@lru_cache(maxsize=16384)
def _shape(name: str) -> str:
    digits = sum(map(str.isdigit, name))
    style = "id" if digits > 3 else "numbered" if digits else "snake" if "_" in name else "camel"
    return f"{style} {name[0].isupper():d} {_band(len(name), (5, 8, 12, 18, 28))}"


class Signals:
    def __init__(self, survey: Survey, *, embeddings: bool = False):
        self.survey, self.now, self.activity = survey, survey.now, survey.activity
        self.sightings: dict[str, list[Piece]] = defaultdict(list)
        self.last_shown: dict[str, int] = {}
        self.copies = Counter[str]()
        self.last_read: dict[str, int] = {}
        self.defined: set[str] = set()
        pieces = [piece for view in survey.views for piece in view.step.pieces]
        for piece in pieces:
            if piece.voice is not Voice.SYSTEM:
                self._see(piece)
        request = [piece for piece in pieces if piece.voice is Voice.USER][-2:]
        replies = [piece for piece in pieces if piece.voice is Voice.REPLY][-4:]
        self.request, self.replies = self._words(request), self._words(replies)
        self.topics = []
        if embeddings:
            from hotset.policies.meaning import Topic

            self.topics = [Topic(request), Topic(replies)]
        edits = sum(
            p.action.source is Source.EDIT for v in survey.views[-12:] for p in v.step.results
        )
        self.phase = f"{_band(edits, (0, 2, 5))} {self._ago(self.activity.turns) <= 1:d}"
        self.reach = self._reach()
        self.spread = Counter[str]()
        self.page_count = 1
        spoken = self.request | self.replies
        for pages in survey.pages.values():
            for page in pages:
                self.spread.update(page.vocabulary & spoken)
                self.page_count += 1
        self.in_use = {
            name: 4 / (4 + self.now - steps[-1]) / len(self.sightings[name] or [0]) ** 0.5
            for name, steps in self.activity.names.items()
        }
        self.just_seen = {
            name: 1 / len(self.sightings[name]) ** 0.5
            for view in survey.views[-3:]
            for piece in view.step.results
            for name in piece.whole.names
        }

    def _see(self, piece: Piece) -> None:
        for name in piece.whole.names:
            self.sightings[name].append(piece)
        self.last_shown |= dict.fromkeys(piece.whole.lines, piece.step)
        self.copies.update(piece.whole.lines)
        if piece.voice is Voice.RESULT and piece.action.source is Source.READ:
            self.last_read |= dict.fromkeys(piece.files, piece.step)

    def _reach(self) -> str:
        """How often the latest calls went back to old text: work differs most in that."""
        recent, steps = self.survey.views[-REACH_STEPS:], set()
        for piece in (p for view in recent for p in view.step.pieces if p.voice is Voice.CALL):
            for name in piece.whole.names:
                earlier = [p.step for p in self.sightings[name] if p.step < piece.step]
                if earlier and piece.step - earlier[-1] > OLD_STEPS:
                    steps.add(piece.step)
        return f"{_band(len(steps), _COUNTS)} {len(recent) == REACH_STEPS:d}"

    @staticmethod
    def _words(pieces: Sequence[Piece]) -> frozenset[str]:
        return frozenset(word for piece in pieces for word in words(piece.text[:8000].lower()))

    def _ago(self, steps: Sequence[int] | None) -> int:
        return _band(self.now - steps[-1], _STEPS) if steps else len(_STEPS) + 1

    def _file_steps(self, piece: Piece, table: dict[str, list[int]]) -> list[int]:
        return max((table.get(file, []) for file in piece.files), key=lambda s: s[-1:], default=[])

    def of_piece(self, piece: Piece) -> Facts:
        activity, age = self.activity, _band(self.now - piece.step, _STEPS)
        kind = "reply" if piece.voice is Voice.REPLY else f"{piece.voice} {piece.action.source}"
        touched, edited = (self._file_steps(piece, t) for t in (activity.files, activity.edits))
        file = piece.files[0].lower() if piece.files else ""
        file_type = _FILE_KINDS.get(file.rpartition(".")[2], "test" if "test" in file else "code")
        stem = file.rpartition("/")[2].partition(".")[0]
        turns = len(activity.turns) - bisect_left(activity.turns, piece.step)
        stale = bool(edited) and edited[-1] > piece.step
        return (
            kind,
            f"{piece.voice} {_band(piece.tokens, _TOKENS)}",
            f"{piece.voice} {file_type if file else 'none'}",
            age,
            f"{kind} {age // 3}",
            self._ago(touched),
            f"{self._ago(edited) // 2} {stale:d}",
            f"{_band(len(touched), _COUNTS) // 2} {_band(len(edited), _COUNTS) // 2}",
            any(self.last_read.get(file, 0) > piece.step for file in piece.files),
            _band(turns, _COUNTS),
            f"{stem in self.request:d} {stem in self.replies:d}",
            self.phase,
            self.reach,
            f"{piece.voice} {piece.step < 8:d}",
        )

    def of_pages(self, piece: Piece) -> Iterator[tuple[Page, Facts]]:
        pages, written = self.survey.pages[piece], self.activity.lines
        quoted = [
            [
                step
                for line in page.lines & written.keys()
                if (step := written[line][-1]) > piece.step
            ]
            for page in pages
        ]
        for index, page in enumerate(pages):
            lines, defines, vocabulary = len(page.lines), page.defines, page.vocabulary
            again = sum(self.last_shown.get(line, 0) > piece.step for line in page.lines)
            copies = max((self.copies[line] for line in page.lines), default=0)
            near = [step for steps in quoted[max(index - 1, 0) : index + 2] for step in steps]
            opens, closes = page.span[0] == 0, page.span[1] == len(piece.lines)
            facts = (
                _band(page.tokens, _TOKENS),
                f"{piece.voice} {opens:d} {closes:d} {lines == 1:d}",
                min(len(defines), 3),
                _band(lines, _COUNTS),
                f"{self._ago(sorted(quoted[index])) // 2} {len(quoted[index]) > 2:d}",
                self._ago(sorted(near)) // 2,
                _band(again / max(lines, 1), _SHARES),
                _band(copies, _COUNTS),
                _band(sum([self.in_use.get(name, 0) for name in page.names]), _SCORES),
                _band(sum([self.just_seen.get(name, 0) for name in page.names]), _SCORES),
                _band(max((self.in_use.get(name, 0) for name in defines), default=0), _SHARES),
                self._shared(vocabulary & self.request),
                self._shared(vocabulary & self.replies),
            )
            yield page, facts + tuple([topic.nearness(page.text) for topic in self.topics])

    def _shared(self, common: frozenset[str]) -> int:
        rarity = sum([log(self.page_count / self.spread[word]) for word in sorted(common)])
        return _band(rarity / 6, _SCORES)

    def of_names(self, parts: Sequence[Part]) -> Iterator[Facts]:
        activity = self.activity
        defined = {
            name for pages in self.survey.pages.values() for page in pages for name in page.defines
        }
        about: dict[Piece, tuple[int, int, int]] = {}
        for part in parts:
            seen, written = (
                self.sightings.get(part.name) or [part.piece],
                activity.names.get(part.name),
            )
            touched = edited = 99
            kinds = 0
            for piece in seen[-6:]:
                if piece not in about:
                    about[piece] = (
                        self._ago(self._file_steps(piece, activity.files)),
                        self._ago(self._file_steps(piece, activity.edits)),
                        _KIND_BITS.get(piece.action.source, 1)
                        if piece.voice is Voice.RESULT
                        else 0,
                    )
                a, b, c = about[piece]
                touched, edited, kinds = min(touched, a), min(edited, b), kinds | c
            yield (
                _shape(part.name),
                kinds,
                _band(len(written or ()), _COUNTS),
                self._ago(written),
                _band(len(seen), _COUNTS),
                _band(self.now - seen[-1].step, _STEPS),
                touched,
                edited,
                part.name in defined,
                self.phase,
                self.reach,
            )


_KIND_BITS = {Source.READ: 2, Source.EDIT: 2, Source.SEARCH: 4, Source.REPORT: 8}
