"""hotset resume"""

from hotset.cli._conversations import CURRENT, Target


def command(*, target: Target = CURRENT) -> None:
    """Manage a paused conversation again."""
    from hotset.store.steering import set_paused

    store, conversation, name = target.find()
    was_paused = store.is_paused(conversation)
    set_paused(store, conversation, False)
    told = (
        "hotset manages it again from its next request on." if was_paused else "It is not paused."
    )
    print(f"{name}\n{told}")
