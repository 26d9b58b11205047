"""Heat for the pages that bear on what the user asked, which no later call need ever quote."""

from functools import lru_cache

import numpy as np

from hotset.base.arrays import Floats, owners, total
from hotset.base.bm25 import MOST_TERMS, rarity
from hotset.base.words import query_terms, stems
from hotset.core.content.plain import UNSAID
from hotset.core.conversation.history import Voice, question_in
from hotset.core.planning.columns import word_code
from hotset.core.planning.heat import warmed
from hotset.core.planning.table import Table

ANSWER_HEAT, NOTABLE_HEAT = 0.6, 0.3
LEAST_MATCH = 0.2
"""Of a question's words, weighed by their rarity, the share that a page must have."""
MOST_ANSWERS, RIVAL_MATCH = 24, 0.7
SHORT_QUESTION = 12
"""In keywords. A longer message sets a task, which no line of a command's output answers."""


def matches(table: Table) -> Floats:
    """For each page. The first question sets the task, and the latest may narrow or replace it."""
    questions = {question_in(table.steps[:1]), question_in(table.steps)}
    found: Floats = np.max([np.zeros(table.pages.count), *(_match(table, q) for q in questions)], 0)
    return found


def with_relevance(heat: Floats, table: Table, match: Floats) -> Floats:
    """Those heats, with more for the pages that stand out and for the best matches."""
    raised: Floats = np.maximum(heat, NOTABLE_HEAT * table.pages.notable)
    best = np.argsort(-match, kind="stable")[:MOST_ANSWERS]
    best = best[match[best] >= LEAST_MATCH]
    # Where many pages match about as well, they restate a broad question and do not answer it.
    rivals = len(match) - np.sort(match).searchsorted(match[best] * RIVAL_MATCH)
    if table.steps[-1].opens_turn:
        # The very next reply is to answer it.
        answers = match[best] / np.sqrt(rivals)
    else:
        answers = ANSWER_HEAT * match[best] / rivals
    # It is added, since in research any page of prose is warm.
    raised[best] = warmed(raised[best], answers)
    return raised


@lru_cache(maxsize=16)
def _terms(question: str) -> dict[int, int]:
    """Each stem with a word that has it. The same two questions are asked at each rewrite."""
    asked = query_terms(question, MOST_TERMS, identifiers=True)
    return {
        hash(stem): word_code(word) for stem, word in sorted(zip(stems(asked), asked, strict=True))
    }


def _match(table: Table, question: str) -> Floats:
    pages, words, page_of = table.pages, table.words, owners(table.pages.terms)
    # Stemming all output would be slow, so a command's is matched by the words as they stand.
    is_output = (table.pieces.said_by(Voice.RESULT) & table.pieces.runs)[pages.piece]
    is_output &= (
        (pages.terms == 0) & ~pages.are(*UNSAID) & (len(_terms(question)) <= SHORT_QUESTION)
    )
    chosen = is_output[words.page]
    codes, output_page = words.code[chosen], words.page[chosen]
    among = int(np.count_nonzero(pages.terms) + is_output.sum())
    match, whole = np.zeros(pages.count), 0.0
    for term, code in _terms(question).items():
        having = np.concatenate([page_of[table.terms == term], output_page[codes == code]])
        # A word that no page has may only be the user's way of asking, so it counts for little.
        weight = rarity(len(having), among) if len(having) else 1
        match += total(having, np.full(len(having), weight), pages.count)
        whole += weight
    return match / max(whole, 1)
