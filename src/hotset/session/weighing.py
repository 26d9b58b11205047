"""Corrects the guessed size of an attachment by the usage of the first request that has it.

One ratio for the whole prompt cannot do that: a dense PDF would make all text seem dear.
"""

from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from hotset.base.jsonio import Json
from hotset.core.conversation.blocks import Block, Message
from hotset.core.conversation.history import History
from hotset.core.prompt.decisions import Record, Weights
from hotset.core.prompt.render import View
from hotset.wire import media

LEAST_TOKENS = 50
TEXT_ERROR, MEASURED_ERROR, GUESS_ERROR = 0.5, 0.03, 0.2
"""The shares of new text, of all the prompt and of the guess by which usage may differ anyway."""
NOISE_TOKENS = 1_000


def _attached(step: int, messages: Sequence[Message]) -> Iterator[tuple[str, int, Block]]:
    """Each block that has attachments, with its name and the index of its message."""
    seen = Counter[str]()
    for index, message in enumerate(messages):
        for block in message.blocks:
            if any(map(media.is_attachment, block.media)):
                seen[block.call_id] += 1
                yield f"{step} {seen[block.call_id]} {block.call_id}", index, block


def _guess(block: Block) -> int:
    return sum(map(media.tokens, block.media))


def _has_pages(block: Block) -> bool:
    """How dense one document is says something of the next, and nothing of a sound or a picture."""
    return not (block.images or any(map(media.is_audio, block.media)))


def scale_of(files: Sequence[Json], views: Sequence[View]) -> float | None:
    """What a block's files cost for each token of their guess, if that has been corrected."""
    blocks = (piece.block for view in views for piece in view.step.recallable) if files else ()
    block = next((block for block in blocks if block.media is files), None)
    if not block or block.hidden_tokens == (guess := _guess(block)):
        return None
    return block.hidden_tokens / max(guess, 1)


def corrections(messages: Sequence[Message]) -> dict[str, int]:
    """By the digest of their files, the blocks that do not cost what they would be guessed to."""
    blocks = (block for message in messages for block in message.blocks if block.media)
    return {b.files_key: b.hidden_tokens for b in blocks if b.hidden_tokens != _guess(b)}


def applied(weights: Weights | None, history: History, unsent: int) -> Weights | None:
    """Gives the history's blocks their weights. New documents are taken to be like the last."""
    if not weights:
        return None
    tokens, changed = dict(weights.tokens), dict[int, Message]()
    weighed = {int(name.partition(" ")[0]) for name in tokens}
    for step in weighed.union(range(unsent, len(history.steps))):
        messages = history.steps[step].messages if step < len(history.steps) else []
        for name, index, block in _attached(step, messages):
            if name not in tokens and step >= unsent and weights.scale > 1 and _has_pages(block):
                tokens[name] = round(_guess(block) * weights.scale)
            if tokens.get(name, block.hidden_tokens) != block.hidden_tokens:
                at = history.start_of(step) + index
                message, new = changed.get(at, messages[index]), tokens[name]
                blocks = [
                    replace(b, hidden_tokens=new) if b is block else b for b in message.blocks
                ]
                changed[at] = replace(message, blocks=blocks)
    if changed:
        history.revise(changed)
    return replace(weights, tokens=tokens)


def measured(
    record: Record, before: Record | None, views: Sequence[View], counted: int
) -> Weights | None:
    """New weights, if the provider's count is too far off for the new text to explain it."""
    fresh = views[before.step + 1 if before and before.step < record.step else 0 :]
    found = [each for view in fresh for each in _attached(view.step.number, view.messages)]
    if not (counted and (believed := sum(block.hidden_tokens for *_, block in found))):
        return None
    text = sum(view.tokens for view in fresh) - believed + (0 if before else record.head)
    error = counted / record.ratio - record.size
    noise = NOISE_TOKENS + TEXT_ERROR * text + MEASURED_ERROR * (record.size - believed)
    if abs(error) < max(noise, GUESS_ERROR * believed):
        return None
    factor, known = (believed + error) / believed, record.weights or Weights()
    tokens = {name: max(round(b.hidden_tokens * factor), LEAST_TOKENS) for name, _, b in found}
    scales = [tokens[name] / max(_guess(b), 1) for name, _, b in found if _has_pages(b)]
    return Weights(known.tokens | tokens, max(scales, default=known.scale))
