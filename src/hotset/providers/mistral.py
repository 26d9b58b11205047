"""Mistral. It refuses fields that it does not know, and reports a stream's usage unasked."""

import re

from hotset.providers.profile import Profile

_MODELS = re.compile(r"(?:mi|dev|code|magi|mini)stral|mixtral|pixtral")

MISTRAL = Profile(
    name="mistral",
    serves=lambda model: bool(_MODELS.search(model)),
    reads_marks=False,
)
