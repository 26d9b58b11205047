"""`hotset local`: models whose weights you hold."""

import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import App, Parameter
from cyclopts.validators import Number

from hotset.errors import HotsetError

if TYPE_CHECKING:
    from hotset.local import Chat

command = App(help="Chat with a local model under a budget, or train Locret heads for it.")

Count = Annotated[int, Parameter(validator=Number(gte=1))]
COMMANDS = "/read FILE shares a file, /manifest lists what has left, /recall REF brings it back."


@command.command
def chat(
    model: str,
    /,
    *,
    budget: Count = 4000,
    kv_budget: Count | None = None,
    scorer: Literal["auto", "spans", "locret", "keydiff", "window"] = "auto",
    heads: Path | None = None,
    stale_after: Count = 3,
    max_output: Count = 256,
    device: str | None = None,
) -> None:
    """Chat, while files that the model has stopped attending to leave its window.

    Parameters
    ----------
    model
        A Hugging Face name, or a folder.
    budget
        Tokens of text in the prompt.
    kv_budget
        Tokens in the KV cache. By default twice the budget.
    scorer
        What the KV cache keeps when it is full.
    heads
        Locret heads from `hotset local train`.
    stale_after
        Turns for which a file may be ignored before it is stale.
    max_output
        Tokens in a reply.
    device
        Such as cpu or cuda:1. By default CUDA, if there is one.
    """
    from hotset.local import Chat, load

    talk = Chat(
        *load(model, device),
        budget=budget,
        stale_after=stale_after,
        kv_budget=kv_budget,
        scorer=scorer,
        heads=heads,
    )
    print(COMMANDS, file=sys.stderr)
    with talk, suppress(EOFError, KeyboardInterrupt):
        while True:
            try:
                _obey(talk, input("> " if sys.stdin.isatty() else "").strip(), max_output)
            except HotsetError as error:
                print(f"hotset: {error}", file=sys.stderr)


def _obey(talk: "Chat", line: str, max_output: int) -> None:
    word, _, rest = line.partition(" ")
    if word == "/read":
        try:
            talk.add(rest, Path(rest).expanduser().read_text(encoding="utf-8-sig"))
        except (OSError, UnicodeError) as error:
            raise HotsetError(f"{rest} cannot be read as UTF-8 text: {error}") from error
    elif word == "/manifest":
        rows = [f"{b.ref}  {b.state:7} {b.tokens:6,} tokens  {b.label}" for b in talk.manifest]
        print("\n".join(rows) or "Nothing has left the window.")
    elif word == "/recall":
        talk.recall(rest)
    elif word.startswith("/") and word[1:].isalpha():
        raise HotsetError(COMMANDS)
    elif line:
        talk.say(line, on_text=lambda t: print(t, end="", flush=True), max_new_tokens=max_output)
        print()


@command.command
def train(
    model: str,
    file: Path,
    /,
    *,
    data: Path | None = None,
    examples: Count = 64,
    steps: Annotated[int, Parameter(validator=Number(gte=10))] = 500,
    seed: int = 0,
    device: str | None = None,
) -> None:
    """Train Locret's retaining heads for a model, whose own weights stay as they are.

    Parameters
    ----------
    model
        A Hugging Face name, or a folder.
    file
        Where to write the heads. It must not exist yet.
    data
        JSON Lines of {"prompt": ..., "answer": ...}. By default, examples are generated.
    examples
        How many to generate, or to take from the data. Each is held in memory.
    steps
        Optimiser steps for each layer's head.
    seed
        For the examples and the training.
    device
        Such as cpu or cuda:1. By default CUDA, if there is one.
    """
    from rich.progress import track

    from hotset.local import load, locret, training

    if file.exists():
        raise HotsetError(f"{file} exists already. Name a new file.")
    if not os.access(file.parent, os.W_OK) or not file.parent.is_dir():
        raise HotsetError(f"{file.parent} is not a folder that you can write to.")
    given = training.read_dialogues(data)[:examples] if data else None
    network, tokenizer = load(model, device)
    dialogues = given or training.make_dialogues(network, tokenizer, examples, seed)
    lessons = training.observe(network, tokenizer, dialogues, lambda all: track(all, "Reading"))
    fitted = [
        training.fit(layer, steps=steps, seed=seed, device=network.device)
        for layer in track(lessons, "Fitting")
    ]
    locret.write_heads(file, network, [head for head, _ in fitted], Path(model).name)
    agreement = sum(correlation for _, correlation in fitted) / len(fitted)
    print(f"Wrote {file}. Correlation with the true logits on held-out tokens: {agreement:.2f}.")
