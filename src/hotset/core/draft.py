"""From a selection of parts to a new plan for each step."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from hotset.core import admission, stubs
from hotset.core.history import Piece, Voice
from hotset.core.pins import users_words
from hotset.core.records import Edit, State
from hotset.core.render import View
from hotset.core.survey import Selection, Survey
from hotset.core.text import merge_spans

STUB_TOKENS = 45
GAP_TOKENS = 8
FOLD_GAIN = 250
"""A round reads better as it happened than in a manifest, so it folds only to save this much."""


@dataclass
class Drafter:
    survey: Survey
    selection: Selection
    pins: Mapping[Piece, str]
    why: str
    squeeze: bool = False
    """Fold every round that is smaller for it."""
    forget_before: int = 0
    """Folded rounds before this step lose their manifest lines, and are found by search."""

    def draft(self, views: Sequence[View]) -> list[View]:
        drafted: list[View] = []
        changed: set[str] = set()
        for view in views:
            new = view if view is views[-1] else self._step(view, changed)
            new = self._repaired(new, changed)
            if new is not view:
                changed.update(p.ref for p in view.step.results if p.key in new.plan.edits)
            drafted.append(new)
        return drafted

    def _step(self, view: View, changed: Collection[str]) -> View:
        step = view.step
        pinned = [p for p in step.pieces if p in self.pins and p.voice not in _NEVER_FOLDED]
        may_fold = step.can_fold and not pinned and not any(map(users_words, step.results))
        if may_fold and step.number < self.forget_before:
            return view if view.plan.fold == "" else self._folded(view, {}, listed=False)
        if view.folded and not view.plan.fold and may_fold:
            return view
        edits = {p.key: edit for p in step.pieces if (edit := self._edit(view, p, changed))}
        if view.folded and may_fold:
            same = all(view.plan.edits.get(key) is edit for key, edit in edits.items())
            return view if same else self._folded(view, edits)
        standing = self._in_place(view, edits)
        if may_fold and (self.squeeze or any(p.key in edits for p in step.pieces if _is_said(p))):
            folded = self._folded(view, edits)
            thinking = sum(block.tokens for block in step.thoughts) if standing.thoughts else 0
            if standing.tokens - folded.tokens > (0 if self.squeeze else FOLD_GAIN + thinking):
                return folded
        return standing

    def _edit(self, view: View, piece: Piece, changed: Collection[str]) -> Edit | None:
        """None leaves the piece whole."""
        current = view.edit_of(piece)
        pages = self.survey.pages.get(piece)
        if pages is None:
            return None if piece in self.pins else current
        kept, names = self.selection.pages[piece], self.selection.names[piece]
        shown = tuple(merge_spans(page.span for page in kept))
        size = sum(page.tokens for page in kept) + GAP_TOKENS * len(shown) + 4 * len(names)
        if current and current.borrows:
            lent = sum(p.tokens for p in piece.pages(current.shown))
            if lent <= size and not admission.lent_by(current, changed):
                return current
        elif current and shown == current.shown and set(names) == set(current.names):
            return current
        if (not current or current.borrows) and size + STUB_TOKENS >= piece.tokens:
            return None
        if kept and piece.block.media and len(kept) == len(pages) and not current:
            return None
        state = State.PAGES if shown else State.OUTLINE if names else State.STUB
        return Edit(piece.ref, state, self.why, "", shown, tuple(sorted(names)))

    def _in_place(self, view: View, edits: Mapping[str, Edit]) -> View:
        """Calls stand as they were made: a model would copy a placeholder into its next one."""
        stubbed = {
            piece.key: edit if edit.text else _worded(piece, edit)
            for piece in view.step.results
            if (edit := edits.get(piece.key)) and not stubs.is_brief(piece)
        }
        if stubbed == view.plan.edits and view.plan.fold is None:
            return view
        return view.under(replace(view.plan, edits=stubbed, fold=None))

    def _folded(self, view: View, edits: Mapping[str, Edit], *, listed: bool = True) -> View:
        folded, entries = {}, []
        for piece in _in_manifest_order(view.step.pieces):
            edit = edits.get(piece.key)
            shown = edit.shown if edit and not edit.borrows else (piece.whole.span,)
            names = edit.names if edit else ()
            why = edit.why if edit else self.why
            folded[piece.key] = Edit(
                piece.ref, State.FOLDED, why, "", shown if listed else (), names
            )
            if listed:
                entries.append(stubs.manifest_entry(piece, shown, names))
        return view.under(replace(view.plan, edits=folded, fold="\n".join(entries), note=""))

    def _repaired(self, view: View, changed: Collection[str]) -> View:
        """A pointer must not outlive the copy that it points to."""
        edits = {k: e for k, e in view.plan.edits.items() if not admission.lent_by(e, changed)}
        return (
            view
            if len(edits) == len(view.plan.edits)
            else view.under(replace(view.plan, edits=edits))
        )


_NEVER_FOLDED = (Voice.USER, Voice.SYSTEM)


def _is_said(piece: Piece) -> bool:
    return piece.voice in (Voice.CALL, Voice.REPLY)


def _worded(piece: Piece, edit: Edit) -> Edit:
    state = State.PAGES if edit.shown else State.OUTLINE if edit.names else State.STUB
    return replace(edit, state=state, text=stubs.stub(piece, edit.shown, edit.names))


def _in_manifest_order(pieces: Sequence[Piece]) -> list[Piece]:
    """Each result straight after its call."""
    results = {p.key.removeprefix(Voice.RESULT): p for p in pieces if p.voice is Voice.RESULT}
    ordered = []
    for piece in filter(_is_said, pieces):
        ordered.append(piece)
        if result := results.get(piece.key.removeprefix(Voice.CALL)):
            ordered.append(result)
    return ordered
