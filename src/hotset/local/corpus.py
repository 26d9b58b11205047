"""Training data for Locret heads, made on the spot: the model's own prose, with facts planted."""

import random
import string

import torch

from hotset.local.models import Model, Tokenizer, prompt_ids

Dialogue = list[dict[str, str]]
"""A long first message, then turns whose answers depend on it."""

# fmt: off
TOPICS = (
    "rivers", "baking bread", "the Roman empire", "sorting a list", "volcanoes", "chess",
    "computer networks", "gardening", "inflation", "a lost dog", "vaccines", "databases",
    "jazz", "a court case", "the planets", "unit tests", "football", "railways", "compilers",
)
FORMS = (
    "Explain {}.", "Write a news report about {}.", "Write a story about {}.",
    "Write a Python function to do with {}.", "Write a page of a manual on {}.",
)
NOUNS = (
    "anchor", "basket", "candle", "dragon", "engine", "falcon", "garden", "hammer", "island",
    "jacket", "kettle", "lantern", "mirror", "needle", "orchard", "pencil", "quarry", "rocket",
    "saddle", "temple", "umbrella", "valley", "wagon", "yacht", "zebra", "bridge", "castle",
)
NAMES = (
    "Amara", "Boris", "Chen", "Dalia", "Emeka", "Freya", "Gustavo", "Hana", "Ivan", "Jamila",
    "Kofi", "Lisbon", "Mumbai", "Nairobi", "Oslo", "Perth", "Quito", "Riga", "Seoul", "Turin",
)
NUMBERED = ("port", "serial", "price", "limit", "ticket", "weight", "extension", "timeout", "id")
NAMED = ("owner", "city", "label", "password", "nickname", "branch", "file", "token", "contact")
STATEMENTS = (
    "The {field} of the {thing} is {value}.", "{thing}.{field} = {value}",
    "Note that the {thing} has {field} {value}.", '{{"name": "{thing}", "{field}": "{value}"}}',
    "We set the {thing}'s {field} to {value} last week.", "INFO {thing} started, {field}={value}",
    "{value} is the {field} for the {thing}.", "- {thing} {field}: {value}",
)
QUESTIONS = (
    "What is the {field} of the {thing}?", "Tell me the {thing}'s {field}.",
    "Which {field} does the {thing} have?",
)
ANSWERS = (
    "The {field} of the {thing} is {value}.", "It is {value}.", "The {thing} has {field} {value}.",
)
# fmt: on


def write_passages(model: Model, tokenizer: Tokenizer, count: int, seed: int) -> list[str]:
    """Text as varied as the model can make it. Templates alone would teach the heads templates."""
    chance = random.Random(seed)
    requests = [chance.choice(FORMS).format(chance.choice(TOPICS)) for _ in range(count)]
    prompts = [prompt_ids(tokenizer, [{"role": "user", "content": text}]) for text in requests]
    batch = tokenizer.pad({"input_ids": prompts}, padding_side="left", return_tensors="pt")
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        written = model.generate(
            **batch.to(model.device), max_new_tokens=96, do_sample=True, temperature=0.9, top_k=50
        )
    return list(
        tokenizer.batch_decode(written[:, batch.input_ids.shape[1] :], skip_special_tokens=True)
    )


def plant_facts(passages: list[str], chance: random.Random, facts: int = 5) -> Dialogue:
    pieces = chance.sample(passages, min(facts, len(passages)))
    turns = []
    for thing in chance.sample(NOUNS, facts):
        fact = {"thing": thing} | _field(chance)
        pieces.append(chance.choice(STATEMENTS).format(**fact))
        turns += [chance.choice(QUESTIONS).format(**fact), chance.choice(ANSWERS).format(**fact)]
    chance.shuffle(pieces)
    turns[0] = chance.choice(("\n", "\n\n", " ")).join(pieces) + "\n\n" + turns[0]
    return [{"role": ("user", "assistant")[n % 2], "content": t} for n, t in enumerate(turns)]


def _field(chance: random.Random) -> dict[str, str]:
    if chance.random() < 0.45:
        number = chance.randrange(10 ** chance.randint(3, 7))
        return {"field": chance.choice(NUMBERED), "value": str(number)}
    value = chance.choice(
        [
            " ".join(chance.sample(NAMES, 2)),
            chance.choice(("-", "_", " ", "/")).join(chance.sample(NOUNS, 2)),
            "".join(chance.choices(string.ascii_letters + string.digits, k=6)),
        ]
    )
    return {"field": chance.choice(NAMED), "value": value}
