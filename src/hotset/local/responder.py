"""A local model in the place of a Chat Completions endpoint."""

from dataclasses import dataclass

import torch

from hotset.base.jsonio import Json
from hotset.local.dialogue import Template
from hotset.local.generation import generate
from hotset.local.models import Model


@dataclass(frozen=True)
class Responder:
    model: Model
    template: Template
    kv_budget: int | None = None
    scorer: str = "auto"

    async def __call__(self, request: Json) -> Json:
        ids = self.template.prompt(request["messages"], request.get("tools", ())).ids
        most, temperature = request["max_completion_tokens"], request.get("temperature")
        sampling = {"temperature": temperature} if temperature else {}
        written = generate(
            self.model,
            torch.tensor([ids]),
            budget=self.kv_budget or len(ids) + most,
            scorer=self.scorer if self.kv_budget else "window",
            max_new_tokens=most,
            pad_token_id=self.template.tokenizer.eos_token_id,
            do_sample=bool(temperature),
            **sampling,
        )[0, len(ids) :].tolist()
        return self.template.response(len(ids), written, cut=len(written) == most)
