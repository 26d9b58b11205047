"""What a page's names and words have in common with the rest of the conversation."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hotset.base.arrays import Floats, among, first_of_each, marked, most, total
from hotset.core.content.plain import Part
from hotset.core.conversation.history import Voice
from hotset.core.policy import Source
from hotset.policies.facts import Fact, Facts

THEME_STEPS = 30


class WordSignals(Facts):
    @cached_property
    def _name_uses(self) -> dict[str, Floats]:
        """For each name's id, how lately it was in a call, in prose and in a result."""
        words = self.table.words
        ids, steps, piece = (
            words.word[words.names],
            words.step[words.names],
            words.piece[words.names],
        )
        voices = {"written": self.call, "spoken": self.prose, "seen": self.result}
        return {
            name: self._latest(ids, steps, by[piece], words.count) for name, by in voices.items()
        }

    def of_pages(self) -> Iterator[Fact]:
        table, words, size = self.table, self.table.words, self.table.pages.count
        ids, page = words.word[words.names], words.page[words.names]
        own, rarity = self._recency[words.step[words.names]], self._spread[ids] ** -0.5
        yield "kind", "names", np.log1p(np.bincount(page, minlength=size))
        for name, recency in self._name_uses.items():
            weight = recency[ids] ** 2 * rarity * (recency[ids] > own)
            score = np.log1p(8 * total(page, weight, size))
            yield "dependencies", f"names {name}", score
            yield "dependencies", f"rare name {name}", np.sqrt(most(page, weight, size))
            yield "dependencies", f"neighbour's names {name}", self._nearby(score)
            defining = self._recency[table.pages.step[words.defined_on]]
            used = recency[words.defined] * (recency[words.defined] > defining)
            yield "dependencies", f"definition {name}", most(words.defined_on, used, size)
        for name, writes in self._name_themes.items():
            weight = writes[ids] * rarity
            score = np.log1p(total(page, weight, size))
            yield "dependencies", f"names {name}", score
            yield "dependencies", f"best name {name}", most(page, weight, size)
            yield "dependencies", f"piece's names {name}", self._over_piece(score)
        yield from self._of_topics()
        yield from self._of_reactions()
        yield from self._of_findings()

    @cached_property
    def _name_themes(self) -> dict[str, Floats]:
        """For each name's id, how much of the model's work has been about it."""
        table, words = self.table, self.table.words
        ids, piece, page = (column[words.names] for column in (words.word, words.piece, words.page))
        fading = THEME_STEPS / (THEME_STEPS + table.now - words.step[words.names])
        subject = self.call[piece] & (table.pages.part[page] == Part.SUBJECT)
        places = {
            "searched for": subject & table.pieces.made_by(Source.SEARCH)[piece],
            "in edits": (self.call & self.edit)[piece] & ~subject,
            "in talk": (self.prose | table.pieces.made_by(Source.PLAN))[piece],
        }
        return {name: np.log1p(total(ids, fading * at, words.count)) for name, at in places.items()}

    def _of_topics(self) -> Iterator[Fact]:
        """Rare words, names or not, that a page shares with what was said last."""
        pieces, words, size = self.table.pieces, self.table.words, self.table.pages.count
        rarity = self._rarity_by_id
        topics = {
            "request": (pieces.said_by(Voice.USER), 2),
            "replies": (pieces.said_by(Voice.REPLY), 4),
            "searches": (self.call & pieces.made_by(Source.SEARCH), 6),
            "edits": (self.call & self.edit, 4),
        }
        for name, (chosen, count) in topics.items():
            newest = marked(np.flatnonzero(chosen)[-count:], pieces.count)
            said = marked(words.word[newest[words.piece]], words.count)
            shared = (
                total(words.page, (said * rarity)[words.word], size)
                * ~newest[self.table.pages.piece]
            )
            score = np.log1p(shared / 6)
            yield "relevance", f"words of the {name}", score
            yield "relevance", f"piece's words of the {name}", self._over_piece(score)

    def _of_reactions(self) -> Iterator[Fact]:
        """What the model said and did just before a page came, and just after."""
        table, words, size = self.table, self.table.words, self.table.pages.count
        rarity = self._rarity
        yield "kind", "rarity", total(words.page, rarity, size) / np.maximum(table.pages.words, 1)
        is_first = words.word == np.arange(words.count)
        yield "kind", "new words", np.log1p(total(words.page, is_first, size))
        when = words.word * (table.now + 3) + words.step
        # Only a result's words that were ever said are looked up, and in order, which is quicker.
        said = marked(words.word[(self.call | self.prose)[words.piece]], words.count)
        heard = np.flatnonzero(self.result[words.piece] & said[words.word])
        heard = heard[when[heard].argsort()]
        reactions = {
            "asked for": (self.call | self.prose, 0),
            "spoken of next": (self.prose, 1),
            "acted on next": (self.call, 1),
        }
        for name, (by, later) in reactions.items():
            shared = heard[among(when[heard] + later, when[by[words.piece]])]
            yield "relevance", name, np.log1p(total(words.page[shared], rarity[shared], size) / 6)

    def _of_findings(self) -> Iterator[Fact]:
        """For each token, how much a page is about the work, and how much of it is news."""
        table, words, pages = self.table, self.table.words, self.table.pages
        ids, rarity, count = words.word, self._rarity / 4, words.count

        def density(weights: NDArray[Any]) -> Floats:
            share = total(words.page, weights, pages.count) / (table.page_tokens + 20)
            damped: Floats = np.log1p(10 * share)
            return damped

        in_task = (table.pieces.said_by(Voice.USER) & (table.pieces.step == 0))[words.piece]
        in_subject = self.call[words.piece] & pages.are(Part.SUBJECT)[words.page]
        themes = np.log1p(total(ids, in_subject | self.prose[words.piece], count))[ids]
        last_said = most(ids, words.step * (self.call | self.prose)[words.piece], count)[ids]
        first_in_step = first_of_each(ids * (table.now + 1) + words.step) == np.arange(count)
        steps = total(ids, first_in_step, count)[ids]
        facts = {
            "the task's words": marked(ids[in_task], count)[ids] * rarity,
            "the work's words": themes * rarity,
            "words taken up": (last_said > words.step) * rarity,
            "news": (words.piece[ids] == words.piece) * rarity,
            "words of two or three steps": (steps > 1) & (steps < 4),
            "words of many steps": steps > max(table.now / 4, 3),
        }
        for name, weights in facts.items():
            score = density(weights * ~in_task)
            yield "relevance", name, score
            yield "relevance", f"piece's {name}", self._over_piece(score)
        yield "kind", "words", density(np.ones(count))
        yield "kind", "dates", np.log1p(pages.dates)

    @cached_property
    def _rarity(self) -> Floats:
        """Of each word on a page."""
        return np.take(self._rarity_by_id, self.table.words.word)

    @cached_property
    def _rarity_by_id(self) -> Floats:
        rarity: Floats = np.log(self.table.pages.count / np.maximum(self._spread, 1))
        return rarity
