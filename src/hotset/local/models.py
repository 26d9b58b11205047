"""Loading a model, and what hotset needs of its architecture."""

import inspect
from typing import Any

import torch
from torch import Tensor
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

from hotset.errors import HotsetError

# transformers types its models and tokenizers by what they might be, which checks nothing.
Model = Any
Tokenizer = Any

ARCHITECTURES = ("granite", "llama", "mistral", "olmo2", "qwen2", "qwen3")
# The other kinds change their frequencies with the length, which spoils keys already cached.
FIXED_ROTARY = ("default", "linear", "llama3", "yarn")


def check_supported(config: Any) -> None:
    if config.model_type not in ARCHITECTURES:
        raise HotsetError(
            f"The {config.model_type} architecture is not supported. "
            f"hotset.local works with {', '.join(ARCHITECTURES)}."
        )
    if getattr(config, "sliding_window", None):
        raise HotsetError(
            f"This {config.model_type} model uses sliding-window attention, "
            "and hotset.local needs full attention in every layer."
        )
    rotary = config.rope_parameters["rope_type"]
    if rotary not in FIXED_ROTARY:
        raise HotsetError(
            f"Rotary scaling of type {rotary} is not supported. "
            f"hotset.local works with {', '.join(FIXED_ROTARY)}."
        )


def load(name: str, device: str | None = None) -> tuple[Model, Tokenizer]:
    """A chat model from Hugging Face or a folder, checked before its weights are fetched."""
    try:
        place = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
        torch.empty(0, device=place)
    except (RuntimeError, AssertionError) as error:
        raise HotsetError(f"The device {device} cannot be used: {_gist(error)}") from error
    try:
        check_supported(AutoConfig.from_pretrained(name))
        tokenizer: Tokenizer = AutoTokenizer.from_pretrained(name)
        if not tokenizer.chat_template:
            raise HotsetError(f"{name} has no chat template. Name an instruction-tuned model.")
        # Most CPUs emulate 16-bit arithmetic, at a fraction of the speed.
        dtype = torch.float32 if place.type == "cpu" else "auto"
        model: Model = AutoModelForCausalLM.from_pretrained(name, dtype=dtype)
    except (OSError, ValueError) as error:
        raise HotsetError(f"The model {name} cannot be loaded: {_gist(error)}") from error
    return model.to(place), tokenizer


def _gist(error: Exception) -> str:
    return str(error).partition("\n")[0]


def cache_argument(model: Model, cache: object) -> dict[str, object]:
    """transformers renamed this argument within version 5."""
    renamed = "cache" in inspect.signature(model.base_model.forward).parameters
    return {"cache" if renamed else "past_key_values": cache}


def prompt_ids(
    tokenizer: Tokenizer, messages: list[dict[str, str]], *, reply: bool = True
) -> list[int]:
    """The tokens of a conversation, ending where the model's reply begins if `reply` is set."""
    ids = tokenizer.apply_chat_template(messages, add_generation_prompt=reply, return_dict=False)
    return list(ids)


class Rotation:
    """Moves queries or keys by some number of positions, which rotary embeddings allow exactly."""

    def __init__(self, model: Model, by: Tensor) -> None:
        angles = by[..., None].float() * model.base_model.rotary_emb.inv_freq.to(by.device).float()
        cos, sin = angles.cos(), angles.sin()
        self.cos, self.sin = torch.cat([cos, cos], dim=-1), torch.cat([-sin, sin], dim=-1)

    def __call__(self, states: Tensor) -> Tensor:
        partners = states.roll(states.shape[-1] // 2, dims=-1)
        return (states * self.cos.to(states)).addcmul_(partners, self.sin.to(states))
