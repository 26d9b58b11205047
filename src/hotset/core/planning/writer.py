"""From a selection of parts to a new plan for each step."""

from collections.abc import Collection, Container, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from hotset.base.text import Span
from hotset.core.content import segmenter_for
from hotset.core.conversation.history import Piece, Voice
from hotset.core.planning import shaping
from hotset.core.planning.selection import Selection
from hotset.core.planning.state import WindowState
from hotset.core.policy import Source
from hotset.core.prompt import stubs
from hotset.core.prompt.decisions import Edit, State
from hotset.core.prompt.render import View

STUB_CHARS, GAP_CHARS = 170, 25


@dataclass
class Drafter:
    state: WindowState
    selection: Selection
    why: str
    drop_thinking_before: int = 0
    drop_thinking_over: int = 0
    """The thinking of steps before that one goes, where it has more tokens than this."""

    def draft(self, steps: Container[int]) -> list[View]:
        """Other steps change only where they point to a result that does."""
        drafted: list[View] = []
        changed: set[str] = set()
        for number, view in enumerate(self.state.views):
            fixed = number not in steps or self.state.settled[number]
            new = view if fixed else self._step(view, changed)
            new = without_pointers(new, changed) if changed else new
            if new is not view:
                changed.update(p.ref for p in view.step.results if p.key in new.plan.edits)
            drafted.append(new)
        return drafted

    def _step(self, view: View, changed: Collection[str]) -> View:
        number = view.step.number
        if self.state.may_fold[number] and number not in self.selection.standing:
            return self._folded(view, sparse=number not in self.selection.trailed)
        return self._in_place(view, changed)

    def _kept(self, view: View, piece: Piece) -> tuple[tuple[Span, ...], tuple[str, ...]]:
        if piece in self.selection.spans:
            return self.selection.spans[piece], tuple(sorted(self.selection.names.get(piece, ())))
        edit = view.edit_of(piece)
        return (edit.shown, edit.names) if edit and not edit.borrows else ((piece.span,), ())

    def _stub(self, view: View, piece: Piece, changed: Collection[str]) -> Edit | None:
        """None leaves the result whole."""
        scores, current = self.state.scores, view.edit_of(piece)
        if piece in scores.pins or stubs.is_brief(piece):
            return None
        shown, names = self._kept(view, piece)
        if (
            current
            and current.text
            and (shown, names) == (current.shown, current.names)
            and not current.borrows
        ):
            return current
        exact = scores.exact[scores.table.pieces.index[piece]] or piece.block.media
        complete = shown == (piece.span,)
        size = (
            len(piece.text) if complete and exact else _chars(piece, shown) + sum(map(len, names))
        )
        lent = current and current.borrows and not shaping.lent_by(current, changed)
        if current and lent and _chars(piece, current.shown) <= size:
            return current
        if size + STUB_CHARS >= len(piece.text) and (complete or not piece.block.media):
            return None
        state = State.PAGES if shown else State.OUTLINE if names else State.STUB
        text = stubs.stub(piece, shown, names, stale=piece in scores.stale)
        if len(text) >= len(piece.text) and not piece.block.media:
            return None
        return Edit(piece.ref, state, self.why, text, shown, names)

    def _in_place(self, view: View, changed: Collection[str]) -> View:
        """Calls stand as they were made: a model would copy a placeholder into its next one."""
        stubbed = {p.key: edit for p in view.step.results if (edit := self._stub(view, p, changed))}
        long = view.thoughts and view.step.thought_tokens > self.drop_thinking_over
        drops_thinking = view.plan.drops_thinking or bool(
            long and view.step.number < self.drop_thinking_before
        )
        plan = replace(
            view.plan, edits=stubbed, fold=None, sparse=False, drops_thinking=drops_thinking
        )
        if plan.prefetched and self.state.table.now - view.step.number > 1:
            # Whatever is still wanted of it comes back in its own place.
            plan = replace(plan, note="", prefetched=False)
        return view if plan == view.plan else view.under(plan)

    def _folded(self, view: View, *, sparse: bool) -> View:
        groups, edits = _exchanges(view.step.pieces), {}
        for piece in (piece for group in groups for piece in group):
            kept, edit = self._kept(view, piece), view.edit_of(piece)
            same = edit and view.folded and kept == (edit.shown, edit.names)
            edits[piece.key] = (
                edit if edit and same else Edit(piece.ref, State.FOLDED, self.why, "", *kept)
            )
        if view.folded and sparse == view.plan.sparse and edits == view.plan.edits:
            return view
        entries = []
        for group in groups:
            chosen = [bool(edits[p.key].shown or edits[p.key].names) for p in group]
            # An edit that failed must not pass for one that was made.
            if (
                group[-1].action.source is Source.EDIT
                and not group[-1].changed_files
                and group[-1].files
            ):
                chosen[-1] = any(chosen)
            for index, piece in enumerate(group):
                # A result means nothing without its call.
                if any(chosen[index:]) or not (sparse or piece.voice is Voice.REPLY):
                    edit, stale = edits[piece.key], piece in self.state.scores.stale
                    entries.append(stubs.manifest_entry(piece, edit.shown, edit.names, stale=stale))
        fold = "\n".join(filter(None, entries))
        return view.under(
            replace(view.plan, edits=edits, fold=fold, sparse=sparse, note="", prefetched=False)
        )


def without_pointers(view: View, changed: Collection[str]) -> View:
    """A pointer must not outlive the copy that it points to."""
    edits = {k: e for k, e in view.plan.edits.items() if not shaping.lent_by(e, changed)}
    return view if edits == view.plan.edits else view.under(replace(view.plan, edits=edits))


def _chars(piece: Piece, spans: Sequence[Span]) -> int:
    return sum(len(segmenter_for(piece).lean(piece, span)) + GAP_CHARS for span in spans)


def _is_said(piece: Piece) -> bool:
    return piece.voice in (Voice.CALL, Voice.REPLY)


def _exchanges(pieces: Sequence[Piece]) -> list[list[Piece]]:
    """Each thing that the model said, with its result if it was a call."""
    results = {p.key.removeprefix(Voice.RESULT): p for p in pieces if p.voice is Voice.RESULT}
    pairs = ((p, results.get(p.key.removeprefix(Voice.CALL))) for p in filter(_is_said, pieces))
    return [[said, result] if result else [said] for said, result in pairs]
