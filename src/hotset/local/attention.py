"""Stands in for a model's attention function, which is the one place that sees its queries."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.backends.cuda import SDPAParams, can_use_cudnn_attention
from torch.nn.attention.bias import causal_lower_right
from torch.nn.functional import rms_norm, scaled_dot_product_attention
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

from hotset.local.models import Model

Attend = Callable[[int, Tensor, Tensor, Tensor, float], Tensor]
"""(layer, queries, keys, values, scale) to outputs. Tensors are [batch, heads, tokens, width]."""

NAME = "hotset"
CPU_QUERIES = 256
CUDNN_FROM = 4096
"""cuDNN compiles a plan for each new shape, which only large ones repay."""
stand_in: ContextVar[Attend | None] = ContextVar("stand_in", default=None)

_lock = threading.Lock()
_users: Counter[int] = Counter()
_replaced: dict[int, str] = {}


@contextmanager
def intercept(model: Model, attend: Attend) -> Iterator[None]:
    """Send this thread's attention calls to `attend`. Other threads get ordinary attention."""
    config = model.config
    norms = [module for module in model.modules() if _is_stock_norm(module)]
    with _lock:
        _users[id(config)] += 1
        _replaced.setdefault(id(config), config._attn_implementation)
        config._attn_implementation = NAME
        for norm in norms:
            # A norm that another library has wrapped is left alone.
            vars(norm).setdefault("forward", partial(_norm, norm))
    token = stand_in.set(attend)
    try:
        yield
    finally:
        stand_in.reset(token)
        with _lock:
            _users[id(config)] -= 1
            if not _users[id(config)]:
                del _users[id(config)]
                config._attn_implementation = _replaced.pop(id(config))
                for norm in norms:
                    if getattr(norm.forward, "func", None) is _norm:
                        del norm.forward


def fused_attention(queries: Tensor, keys: Tensor, values: Tensor, scale: float) -> Tensor:
    """Causal attention for queries that belong to the last keys. No weights are materialised."""
    new, held = queries.shape[2], keys.shape[2]
    if not queries.is_cuda and CPU_QUERIES < new < held:
        # Given a mask, the CPU's kernel works out what is masked too. Bands skip most of that.
        bands, stop = [], held - new
        for band in torch.split(queries, CPU_QUERIES, 2):
            stop += band.shape[2]
            bands.append(fused_attention(band, keys[:, :, :stop], values[:, :, :stop], scale))
        return torch.cat(bands, 2)
    if min(new, held - new) >= CUDNN_FROM and _prefers_cudnn(queries, keys, values):
        return _cudnn_attention(queries, keys, values, scale)
    grouped = True
    if queries.is_cuda and queries.dtype == torch.float32:
        # CUDA's only fused kernel for 32-bit floats wants as many key heads as query heads.
        groups, grouped = queries.shape[1] // keys.shape[1], False
        keys, values = keys.repeat_interleave(groups, 1), values.repeat_interleave(groups, 1)
    mask = causal_lower_right(new, held) if 1 < new < held else None
    return scaled_dot_product_attention(
        queries, keys, values, mask, is_causal=new == held, scale=scale, enable_gqa=grouped
    )


def _prefers_cudnn(queries: Tensor, keys: Tensor, values: Tensor) -> bool:
    """From Hopper on it is much faster than the flash kernel in torch."""
    if not queries.is_cuda or torch.cuda.get_device_capability(queries.device) < (9, 0):
        return False
    return can_use_cudnn_attention(SDPAParams(queries, keys, values, None, 0.0, False, True))


def _cudnn_attention(queries: Tensor, keys: Tensor, values: Tensor, scale: float) -> Tensor:
    """cuDNN's causal mask cannot be offset, so the past and the chunk are attended to apart."""
    split = keys.shape[2] - queries.shape[2]
    (past, past_weight, *_), (own, own_weight, *_) = (
        torch.ops.aten._scaled_dot_product_cudnn_attention(
            queries, keys[:, :, part], values[:, :, part], None, True, is_causal=causal, scale=scale
        )
        for part, causal in ((slice(split), False), (slice(split, None), True))
    )
    # The weights are the logarithms of each part's softmax denominator.
    share = torch.sigmoid(own_weight - past_weight).reshape(*queries.shape[:3], 1)
    return torch.lerp(past, own, share.to(past.dtype))


def logits(queries: Tensor, keys: Tensor, scale: float) -> Tensor:
    """Attention logits as [batch, key heads, queries of all heads in the group, keys]."""
    batch, heads, _, width = keys.shape
    return (queries.reshape(batch, heads, -1, width) @ keys.mT).float() * scale


def _attention(
    module: Any, query: Tensor, key: Tensor, value: Tensor, *args: Any, **kw: Any
) -> Any:
    attend = stand_in.get()
    if attend is None:
        return sdpa_attention_forward(module, query, key, value, *args, **kw)
    return attend(module.layer_idx, query, key, value, module.scaling).transpose(1, 2), None


def _is_stock_norm(module: object) -> bool:
    kind = type(module)
    return kind.__name__.endswith("RMSNorm") and kind.__module__.startswith("transformers.models")


def _norm(module: Any, states: Tensor) -> Any:
    """The stock RMS norm is a kernel for each of its steps, and on CUDA this is two in all."""
    if stand_in.get() is None:
        return type(module).forward(module, states)
    return module.weight * rms_norm(states, states.shape[-1:], eps=module.variance_epsilon)


def _mask(*args: Any, **kw: Any) -> Tensor | None:
    return sdpa_mask(*args, **kw) if stand_in.get() is None else None


AttentionInterface.register(NAME, _attention)
AttentionMaskInterface.register(NAME, _mask)
