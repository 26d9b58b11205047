"""A KV cache that holds at most `budget` tokens for each key head of each layer.

Each layer attends to what it holds plus the tokens of the pass, and then evicts at once. So only
one layer is ever over the budget, and by no more than a chunk.

Keys keep the positions at which they were written. Once the text is longer than the model's
trained window, those distances would be ones it has never seen, so the survivors are presented as
if they stood side by side just before the query. The stored keys are never rotated again, which
would pile up rounding errors.
"""

import copy
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor
from transformers.cache_utils import Cache, DynamicLayer

from hotset.errors import HotsetError
from hotset.local import attention
from hotset.local.locret import Locret, OtherModel
from hotset.local.models import Model, Rotation, cache_argument, check_supported
from hotset.local.question import Guided
from hotset.local.scorers import Arrivals, DistinctSpans, KeyDiff, Scorer, SinkWindow


class Pass(NamedTuple):
    """What one layer attends with and to, before anything is evicted."""

    layer: int
    queries: Tensor
    keys: Tensor
    values: Tensor
    positions: Tensor
    scale: float
    stop: int
    """The position after the last query's."""


class _Cached(Exception):
    """Ends a pass once its last keys are cached. What is left of it would only make logits."""


class BoundedLayer(DynamicLayer):  # type: ignore[no-untyped-call]
    """Tensors are replaced and never written to, so a shallow copy is a snapshot."""

    is_croppable = False
    keys: Tensor
    values: Tensor
    positions: Tensor
    marks: Tensor

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.seen = 0

    @property
    def held(self) -> int:
        return self.keys.shape[2] if self.seen else 0

    def update(
        self, key_states: Tensor, value_states: Tensor, *args: Any, **kwargs: Any
    ) -> tuple[Tensor, Tensor]:
        """The cache takes these in later, in the attention call, along with the queries."""
        if attention.stand_in.get() is None:
            raise HotsetError(
                "A BoundedCache must be used through hotset.local.generate, "
                "or inside `with cache.attached():`."
            )
        return key_states, value_states

    def append(self, arrivals: Arrivals, marks: Tensor | None) -> None:
        batch, heads, new, _ = arrivals.keys.shape
        positions = torch.arange(self.seen, self.seen + new, device=arrivals.keys.device)
        positions = positions.expand(batch, heads, new)
        fresh = arrivals.keys, arrivals.values, positions, positions if marks is None else marks
        if self.seen:
            if batch != len(self.keys):  # generate has multiplied the rows, for beams or samples.
                self.batch_repeat_interleave(batch // len(self.keys))
            self._store(torch.cat(pair, 2) for pair in zip(self._tensors(), fresh, strict=True))
        else:
            self._store(fresh)
        self.seen += new
        self.is_initialized = True

    def keep(self, slots: Tensor) -> None:
        wide = slots.unsqueeze(-1)
        self._store(
            t.gather(2, wide.expand(-1, -1, -1, t.shape[3]) if t.dim() == 4 else slots)
            for t in self._tensors()
        )

    def forget(self, newest: int) -> None:
        """Either all the tokens, or some of which none has been evicted."""
        held = max(self.held - newest, 0)
        self._store(tensor[:, :, :held] for tensor in self._tensors())
        self.seen -= newest

    def get_seq_length(self) -> int:
        return self.seen

    def reorder_cache(self, beam_idx: Tensor) -> None:
        self._store(tensor[beam_idx.to(tensor.device)] for tensor in self._tensors())

    def batch_repeat_interleave(self, repeats: int) -> None:
        self._store(tensor.repeat_interleave(repeats, 0) for tensor in self._tensors())

    def crop(self, tokens_to_remove: int) -> None:
        raise HotsetError("A bounded cache cannot be rolled back, as assisted decoding needs.")

    def _tensors(self) -> tuple[Tensor, ...]:
        return self.keys, self.values, self.positions, self.marks

    def _store(self, tensors: Iterable[Tensor]) -> None:
        self.keys, self.values, self.positions, self.marks = tensors


class BoundedCache(Cache):
    """`pins` are (start, stop) token spans that always stay, as do the `recent` newest tokens."""

    layers: list[BoundedLayer]  # type: ignore[assignment]

    def __init__(
        self,
        model: Model,
        budget: int,
        scorer: str | Scorer = "auto",
        *,
        pins: Iterable[tuple[int, int]] = (),
        recent: int | None = None,
        chunk: int | None = None,
        heads: str | Path | None = None,
    ) -> None:
        check_supported(model.config)
        super().__init__(layers=[BoundedLayer() for _ in range(model.config.num_hidden_layers)])
        self.model = model
        self.budget = _whole("budget", budget, least=1)
        self.window: int = model.config.max_position_embeddings
        self.pinned = _pinned_positions(pins, budget).to(model.device)
        room = budget - len(self.pinned)
        self.recent = _whole("recent", min(room // 4, 128) if recent is None else recent, least=0)
        if self.recent > room:
            raise HotsetError(
                f"A budget of {budget:,} tokens cannot hold {len(self.pinned):,} pinned and "
                f"{self.recent:,} recent tokens. Raise the budget or lower `recent`."
            )
        self.scorer = _scorer(scorer, model, heads, budget)
        if chunk is None:
            # A GPU idles on small chunks. Kept tokens and a chunk should fit the trained window.
            chunk = 4096 if model.device.type == "cuda" else 1024
            chunk = min(chunk, max(self.window - budget - self.scorer.question, 64))
        self.chunk = _whole("chunk", chunk, least=1)
        self.watcher: Callable[[Pass], None] | None = None

    @property
    def seen(self) -> int:
        """How many tokens have passed through, evicted or not."""
        return self.layers[-1].seen

    @property
    def nbytes(self) -> int:
        """The memory that keys and values take now."""
        return sum(layer.keys.nbytes + layer.values.nbytes for layer in self.layers if layer.seen)

    def attached(self, *, asking: bool = True) -> AbstractContextManager[None]:
        """The model's passes in this block, on this thread, may be given this cache.

        With `asking`, a pass of several tokens is taken to end with a question.
        """
        return attention.intercept(self.model, partial(self._attend, asking=asking))

    def prefill(self, input_ids: Tensor, ending: Tensor | None = None) -> None:
        """Read further tokens, a chunk at a time.

        `ending` is how the prompt will end, if that is known. Its question is then put after each
        chunk and taken away again, so that what it needs is not evicted before it is asked.
        """
        options = cache_argument(self.model, self) | {"use_cache": True}
        for start in range(0, input_ids.shape[1], self.chunk):
            piece = input_ids[:, start : start + self.chunk].to(self.model.device)
            borrowed = 0
            if ending is not None and self.layers[-1].held + piece.shape[1] > self.budget:
                borrowed = min(self.scorer.question, ending.shape[1])
                piece = torch.cat([piece, ending[:, ending.shape[1] - borrowed :].to(piece)], 1)
            attend = partial(self._attend, borrowed=borrowed, logits=False)
            with torch.no_grad(), attention.intercept(self.model, attend), suppress(_Cached):
                self.model.base_model(piece, **options)

    def fork(self, upto: int | None = None) -> "BoundedCache":
        """An independent cache in the same state, at no cost in memory until the two diverge.

        With `upto`, the fork has seen only that many tokens. Eviction cannot be undone, so after
        any eviction such a fork is empty.
        """
        twin = copy.copy(self)
        twin.layers = [copy.copy(layer) for layer in self.layers]
        if upto is not None and upto < self.seen:
            for layer in twin.layers:
                layer.forget(layer.seen - upto if layer.held == layer.seen else layer.seen)
        return twin

    def first_row(self) -> None:
        """Drop the further rows that beams or samples have made."""
        for layer in self.layers:
            if layer.seen:
                layer._store(tensor[:1] for tensor in layer._tensors())

    def evict(self, layer: BoundedLayer, down_to: int) -> None:
        scores = self.scorer.score(layer.keys, layer.positions, layer.marks)
        protected = layer.positions >= layer.seen - self.recent
        if len(self.pinned):
            protected |= torch.isin(layer.positions, self.pinned.to(scores.device))
        best = scores.masked_fill(protected, torch.inf).topk(down_to, sorted=False).indices
        layer.keep(best.sort().values)

    def take(
        self,
        index: int,
        queries: Tensor,
        keys: Tensor,
        values: Tensor,
        scale: float,
        *,
        asking: bool = False,
        borrowed: int = 0,
    ) -> Pass:
        """One layer's share of a pass. Its last `borrowed` tokens are a question, and not kept."""
        layer, decoding = self.layers[index], queries.shape[2] == 1
        arrivals = Arrivals(index, layer.seen, queries, keys, values)
        layer.append(arrivals, self.scorer.mark(arrivals))
        keys = layer.keys
        if layer.seen > max(self.window, layer.held):
            adjacent = torch.arange(layer.seen - layer.held, layer.seen, device=keys.device)
            keys = Rotation(self.model, adjacent - layer.positions)(keys)
        seen = Pass(index, queries, keys, layer.values, layer.positions, scale, layer.seen)
        if self.watcher:
            self.watcher(seen)
        if asked := self.scorer.question if asking and not decoding else borrowed:
            layer.marks = self.scorer.hear(queries[:, :, -asked:], keys, scale, layer.marks)
        if borrowed:
            layer.forget(borrowed)
        if layer.held > self.budget:
            # While decoding, a little spare room saves a round of scoring on most tokens.
            free = self.budget - len(self.pinned) - self.recent
            self.evict(layer, self.budget - (free // 32 if decoding else 0))
        return seen

    def _attend(self, *states: Any, logits: bool = True, **question: Any) -> Tensor:
        seen = self.take(*states, **question)
        if not logits and seen.layer == len(self.layers) - 1:
            raise _Cached
        return attention.fused_attention(seen.queries, seen.keys, seen.values, seen.scale)


def _whole(name: str, value: int, *, least: int) -> int:
    if not isinstance(value, int) or value < least:
        raise HotsetError(f"`{name}` must be a whole number of tokens, {least} or more: {value!r}.")
    return value


def _pinned_positions(pins: Iterable[tuple[int, int]], budget: int) -> Tensor:
    spans, reached = [], 0
    for start, stop in sorted(pins):
        if not 0 <= start <= stop:
            raise HotsetError(f"A pin is (start, stop) with 0 <= start <= stop: {(start, stop)}.")
        spans.append(range(max(start, reached), stop))
        reached = max(reached, stop)
    if (total := sum(map(len, spans))) >= budget:
        raise HotsetError(
            f"A budget of {budget:,} tokens leaves no room beside the {total:,} that are pinned. "
            "Raise the budget or pin less."
        )
    return torch.tensor([position for span in spans for position in span], dtype=torch.long)


def _scorer(choice: str | Scorer, model: Model, heads: str | Path | None, budget: int) -> Scorer:
    if choice == "locret":
        return Locret(model, heads)
    if choice == "auto":
        try:
            return Guided(Locret(model, heads), budget)
        except OtherModel:
            if heads:
                raise
            choice = "spans"
    if heads:
        raise HotsetError('`heads` is for the scorers "auto" and "locret" only.')
    if isinstance(choice, Scorer):
        return choice
    named = {"spans": Guided(DistinctSpans(), budget), "keydiff": KeyDiff(), "window": SinkWindow()}
    if choice not in named:
        raise HotsetError(
            f"There is no scorer {choice!r}. Choose auto, spans, locret, keydiff or window."
        )
    return named[choice]
