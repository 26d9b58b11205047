"""Locret (arXiv 2410.01805): small trained heads say how much an answer will want each token."""

from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor
from torch.nn.functional import silu

from hotset.base.paths import private_file
from hotset.errors import HotsetError
from hotset.local.models import Model, Rotation
from hotset.local.scorers import Arrivals, Scorer

FORMAT = 1
SHIPPED = Path(__file__).parent / "heads"
TRAIN = "Train heads with `hotset local train MODEL FILE`, and pass that file as `heads`."

Head = list[Tensor]
"""Two linear maps: the first's weights and bias, then the second's."""
PARTS = ("w1", "b1", "w2", "b2")


def predict(head: Head, *features: Tensor) -> Tensor:
    """The features may come in parts. Joining them would cost more than the head itself."""
    w1, b1, w2, b2 = head
    maps = torch.split(w1, [part.shape[-1] for part in features])
    return silu(sum(map(torch.matmul, features, maps), b1)) @ w2 + b2


class Features:
    """A token's queries, keys and values, each as one vector, with its position taken out."""

    def __init__(self, model: Model) -> None:
        self._model = model

    def __call__(self, arrivals: Arrivals) -> list[Tensor]:
        # By token is how the model laid these out in memory.
        queries, keys, values = (
            states.transpose(1, 2) for states in (arrivals.queries, arrivals.keys, arrivals.values)
        )
        positions = torch.arange(arrivals.start, arrivals.start + keys.shape[1], device=keys.device)
        undo = Rotation(self._model, -positions[:, None])
        return [states.flatten(2) for states in (undo(queries), undo(keys), values)]


class Locret(Scorer):
    """A token is scored once, as it arrives, so the score does not depend on the chunking."""

    def __init__(self, model: Model, heads: str | Path | None = None) -> None:
        self._features = Features(model)
        tensors = _read(Path(heads), model) if heads else _shipped(model)
        self._heads = [
            [
                tensors[part][index].to(next(layer.parameters()).device, kind)
                for part, kind in zip(PARTS, (model.dtype, *[torch.float] * 3), strict=True)
            ]
            for index, layer in enumerate(model.base_model.layers)
        ]

    def mark(self, arrivals: Arrivals) -> Tensor:
        return predict(self._heads[arrivals.layer], *self._features(arrivals)).mT


def write_heads(path: Path, model: Model, heads: list[Head], name: str) -> None:
    tensors = {
        part: torch.stack([head[index] for head in heads]).detach().half().cpu()
        for index, part in enumerate(PARTS)
    }
    notes = {"hotset_heads": str(FORMAT), "model": name, "shape": _shape(model)}
    private_file(path).write_bytes(save(tensors | {"probe": _probe(model)}, notes))


class OtherModel(HotsetError):
    """The heads at hand were not trained for this model."""


def _shipped(model: Model) -> dict[str, Tensor]:
    files = sorted(SHIPPED.glob("*.safetensors"))
    for file in files:
        try:
            return _read(file, model)
        except OtherModel:
            continue
    names = " and ".join(file.stem for file in files)
    raise OtherModel(f"hotset ships Locret heads for {names} only. {TRAIN}")


def _read(path: Path, model: Model) -> dict[str, Tensor]:
    try:
        with safe_open(path, "pt") as file:
            notes = file.metadata() or {}
            if "hotset_heads" not in notes:
                raise HotsetError(f"{path} does not hold Locret heads. {TRAIN}")
            if notes["hotset_heads"] != str(FORMAT):
                raise HotsetError(
                    f"{path} has heads format {notes['hotset_heads']}, and this hotset reads "
                    f"format {FORMAT}. Upgrade hotset."
                )
            # Loose enough for the same weights in another precision.
            if notes["shape"] != _shape(model) or not torch.allclose(
                file.get_tensor("probe"), _probe(model), rtol=0.01, atol=1e-4
            ):
                raise OtherModel(f"{path} was trained for another model, {notes['model']}. {TRAIN}")
            return {part: file.get_tensor(part) for part in PARTS}
    except (OSError, SafetensorError) as error:
        raise HotsetError(f"Locret heads cannot be read from {path}: {error}") from error


def _shape(model: Model) -> str:
    sizes = ("num_hidden_layers", "num_attention_heads", "num_key_value_heads", "hidden_size")
    return " ".join(str(getattr(model.config, name)) for name in ("model_type", *sizes))


def _probe(model: Model) -> Tensor:
    """A few weights, which tell apart models of one shape however they are named or stored."""
    embeddings: Tensor = model.get_input_embeddings().weight.detach()
    return embeddings[::1000, :16].float().cpu().contiguous()
