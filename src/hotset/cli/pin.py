"""hotset pin"""

from hotset.base.settings import load_settings
from hotset.cli._text import Flag, inert
from hotset.errors import HotsetError


def command(
    *refs: str,
    unpin: Flag = False,
    evict: Flag = False,
    conversation: str | None = None,
    store: str | None = None,
    tenant: str | None = None,
) -> None:
    """Keep blocks in the window, or bring them back, from the conversation's next request on.

    Parameters
    ----------
    refs
        As `hotset show CONVERSATION` or a stub gives them. The first four digits may do.
    unpin
        Undo a pin or an eviction, and leave the choice to hotset.
    evict
        Take them out of the window, a call with its whole step. The model can still recall them.
    conversation
        Where forks share a block. By default the one that was last active.
    store
        A path or URL. By default the SQLite file in your data folder.
    tenant
        Whose conversations, in a store that has tenants.
    """
    from hotset.store import open_store, steering
    from hotset.store.explaining import is_of_a_round
    from hotset.store.timeline import timeline

    if not refs:
        raise HotsetError("give the ref of a block. `hotset show last` lists them.")
    if unpin and evict:
        raise HotsetError("give --unpin or --evict, not both.")
    action: steering.Action = "unpin" if unpin else "evict" if evict else "pin"
    settings = load_settings(store=store, tenant=tenant)
    opened = open_store(settings.store, existing=True, tenant=settings.tenant)
    within = None if conversation is None else steering.conversation_named(opened, conversation)
    chosen = [steering.block_named(opened, ref, within) for ref in refs]
    blocks = {name: timeline(opened, name).blocks for name in dict(chosen)}
    checked = [(name, steering.check(blocks[name], ref, action)) for name, ref in chosen]
    done = {"pin": "Pinned", "unpin": "Released", "evict": "Evicting"}[action]
    for name, block in checked:
        steering.steer(opened, name, block.ref, action)
        print(inert(f"{done} {block.ref} {block.label}"))
        for other in filter(is_of_a_round, blocks[name] if evict and block.folds else ()):
            if other.step == block.step and other is not block:
                print(inert(f"  with the {other.voice} {other.ref} {other.label}"))
    print("This takes effect with the next request.")
