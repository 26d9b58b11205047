"""hotset pause"""

from hotset.cli._conversations import CURRENT, Target


def command(*, target: Target = CURRENT) -> None:
    """Have the proxy pass one conversation through untouched, with its sub-agents."""
    from hotset.store.steering import set_paused

    store, conversation, name = target.find()
    set_paused(store, conversation, True)
    print(
        f"{name}\nFrom its next request on, the model gets the client's whole history, which "
        "misses the cache once.\n`hotset resume` undoes this."
    )
