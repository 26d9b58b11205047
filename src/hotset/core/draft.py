"""From a selection of parts to a new plan for each step."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from hotset.core import admission, stubs
from hotset.core.dialogue import is_in_memory
from hotset.core.history import Piece, Voice
from hotset.core.pins import users_words
from hotset.core.records import Edit, State
from hotset.core.render import View
from hotset.core.selection import Selection
from hotset.core.survey import Survey
from hotset.core.text import Span, lean

STUB_TOKENS = 45
GAP_TOKENS = 8
EXACT_STEPS = 8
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
    sparse_before: int = 0
    """Rounds before this step keep manifest lines only for what was selected."""
    only: Callable[[View], bool] = lambda view: True
    shed_before: int = 0
    shed_over: int = 0
    """The thinking of steps before that one goes, where it has more tokens than this."""

    def draft(self, views: Sequence[View]) -> list[View]:
        drafted: list[View] = []
        changed: set[str] = set()
        for view in views:
            fixed = view is views[-1] or is_in_memory(view) or not self.only(view)
            new = view if fixed else self._step(view, changed)
            new = without_pointers(new, changed)
            if new is not view:
                changed.update(p.ref for p in view.step.results if p.key in new.plan.edits)
            drafted.append(new)
        return drafted

    def _step(self, view: View, changed: Collection[str]) -> View:
        step = view.step
        pinned = [p for p in step.pieces if p in self.pins and p.voice not in _NEVER_FOLDED]
        may_fold = step.can_fold and not pinned and not any(map(users_words, step.results))
        edits = {p.key: edit for p in step.pieces if (edit := self._edit(view, p, changed))}
        sparse = view.plan.sparse or step.number < self.sparse_before
        if may_fold and (view.folded or sparse):
            folded = self._folded(view, edits, sparse=sparse)
            return view if folded.plan.fold == view.plan.fold else folded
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
        if pages is None or stubs.is_brief(piece):
            return None if piece in self.pins else current
        shown, names = tuple(self.selection.spans[piece]), self.selection.names[piece]
        if not self.survey.fine and len(piece.pages(shown)) < len(pages):
            shown = ()
        if (
            current
            and not current.borrows
            and (shown, {*names}) == (current.shown, {*current.names})
        ):
            return current
        complete = shown == (piece.whole.span,)
        young = self.survey.now - piece.step < EXACT_STEPS or piece in self.survey.promoted
        if complete and (young or piece.block.media or not self.survey.fine):
            shown, size = (piece.whole.span,), piece.tokens
        else:
            size = _tokens(piece, shown) + GAP_TOKENS * len(shown) + 4 * len(names)
        lent = current and current.borrows and not admission.lent_by(current, changed)
        if current and lent and _tokens(piece, current.shown) <= size:
            return current
        if size + STUB_TOKENS >= piece.tokens and not (view.folded and piece.voice is Voice.RESULT):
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
        long = view.thoughts and sum(block.tokens for block in view.step.thoughts) > self.shed_over
        shed = view.plan.shed or bool(long and view.step.number < self.shed_before)
        plan = replace(view.plan, edits=stubbed, fold=None, sparse=False, shed=shed)
        if plan.prefetched and self.survey.now - view.step.number > 1:
            # Whatever is still wanted of it comes back in its own place.
            plan = replace(plan, note="", prefetched=False)
        return view if plan == view.plan else view.under(plan)

    def _folded(self, view: View, edits: Mapping[str, Edit], *, sparse: bool = False) -> View:
        folded, entries = {}, []
        for group in _exchanges(view.step.pieces):
            chosen = [bool(self.selection.spans[p] or self.selection.names[p]) for p in group]
            for index, piece in enumerate(group):
                edit = edits.get(piece.key)
                whole = not edit or edit.borrows or stubs.is_brief(piece)
                shown = edit.shown if edit and not whole else (piece.whole.span,)
                names = edit.names if edit else ()
                # A result means nothing without its call.
                if sparse and not any(chosen[index:]):
                    shown, names = (), ()
                else:
                    entries.append(stubs.manifest_entry(piece, shown, names))
                why = edit.why if edit else self.why
                folded[piece.key] = Edit(piece.ref, State.FOLDED, why, "", shown, names)
        fold = "\n".join(entries)
        return view.under(replace(view.plan, edits=folded, fold=fold, sparse=sparse, note=""))


def without_pointers(view: View, changed: Collection[str]) -> View:
    """A pointer must not outlive the copy that it points to."""
    edits = {k: e for k, e in view.plan.edits.items() if not admission.lent_by(e, changed)}
    return view if edits == view.plan.edits else view.under(replace(view.plan, edits=edits))


_NEVER_FOLDED = (Voice.USER, Voice.SYSTEM)


def _tokens(piece: Piece, spans: Sequence[Span]) -> int:
    chars = sum(len(lean(piece.lines, span, piece.first_line)) for span in spans)
    pages = piece.pages(spans)
    return sum(p.tokens for p in pages) * chars // max(sum(len(p.text) for p in pages), 1)


def _is_said(piece: Piece) -> bool:
    return piece.voice in (Voice.CALL, Voice.REPLY)


def _worded(piece: Piece, edit: Edit) -> Edit:
    state = State.PAGES if edit.shown else State.OUTLINE if edit.names else State.STUB
    return replace(edit, state=state, text=stubs.stub(piece, edit.shown, edit.names))


def _exchanges(pieces: Sequence[Piece]) -> list[list[Piece]]:
    """Each thing that the model said, with its result if it was a call."""
    results = {p.key.removeprefix(Voice.RESULT): p for p in pieces if p.voice is Voice.RESULT}
    pairs = ((p, results.get(p.key.removeprefix(Voice.CALL))) for p in filter(_is_said, pieces))
    return [[said, result] if result else [said] for said, result in pairs]
