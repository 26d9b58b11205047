"""`model.generate` with a bounded KV cache."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from hotset.errors import HotsetError
from hotset.local.cache import BoundedCache
from hotset.local.models import Model, cache_argument
from hotset.local.scorers import Scorer

# Each of these replaces the cache, rolls it back, or runs passes that bypass it.
CONFLICTS = (
    "assistant_model",
    "cache",
    "cache_implementation",
    "guidance_scale",
    "inputs_embeds",
    "output_attentions",
    "past_key_values",
    "position_ids",
    "prefill_chunk_size",
    "prompt_lookup_num_tokens",
)


def generate(
    model: Model,
    input_ids: Tensor,
    *,
    budget: int,
    scorer: str | Scorer = "auto",
    pins: Iterable[tuple[int, int]] = (),
    recent: int | None = None,
    chunk: int | None = None,
    heads: str | Path | None = None,
    **options: Any,
) -> Any:
    """Generate while keeping at most `budget` tokens for each key head of each layer.

    `scorer` is "auto", "spans", "locret", "keydiff" or "window". `pins` are (start, stop) spans of
    tokens that are never evicted. Other options, and the result, are those of `model.generate`.
    """
    cache = BoundedCache(model, budget, scorer, pins=pins, recent=recent, chunk=chunk, heads=heads)
    return resume(cache, input_ids, **options)


def may_evict(cache: BoundedCache, prompt_tokens: int, options: dict[str, Any]) -> bool:
    """Whether a prompt and the longest reply that `options` allow could pass the budget."""
    most: int | None = options.get("max_new_tokens")
    return most is None or prompt_tokens + most > cache.budget


def read_all_but_last_chunk(cache: BoundedCache, input_ids: Tensor) -> None:
    """The last is left to a pass that makes logits."""
    last = max(cache.seen, input_ids.shape[1] - cache.chunk)
    cache.prefill(input_ids[:, cache.seen : last], ending=input_ids)


def resume(cache: BoundedCache, input_ids: Tensor, **options: Any) -> Any:
    """Generate from `input_ids`, of which the cache has already seen a prefix."""
    if not isinstance(input_ids, Tensor) or input_ids.dim() != 2 or not input_ids.numel():
        raise HotsetError("`input_ids` must be a tensor of [batch, tokens], and not empty.")
    if input_ids.shape[1] <= cache.seen:
        raise HotsetError("`input_ids` must hold all that the cache has seen, and something new.")
    for name in CONFLICTS:
        if options.get(name) is not None and options[name] is not False:
            raise HotsetError(f"`{name}` cannot be combined with a bounded KV cache.")
    mask = options.pop("attention_mask", None)
    if mask is not None and not mask.all():
        raise HotsetError("Padded batches are not supported. Pass one prompt at a time.")

    model = cache.model
    input_ids = input_ids.to(model.device)
    read_all_but_last_chunk(cache, input_ids)
    options |= cache_argument(model, cache) | {"use_cache": True}
    with cache.attached(asking=may_evict(cache, input_ids.shape[1], options)):
        return model.generate(input_ids, attention_mask=torch.ones_like(input_ids), **options)
