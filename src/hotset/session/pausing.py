"""A conversation that the user has paused, whose requests pass through."""

from hotset import providers
from hotset.session.caller import Caller
from hotset.session.manager import Manager
from hotset.wire.base import Outgoing, Request


def is_paused(manager: Manager, request: Request, caller: Caller) -> bool:
    name = manager.name(caller.session or request.history.name())
    return bool(manager.journal.attempt(lambda: manager.store.is_paused(name)))


def passed(request: Request, body: bytes) -> tuple[bytes, list[str]]:
    """The body to send, and its betas.

    Its thinking may be bound to prompts that hotset had shortened. The provider would refuse the
    whole history for that, so it is asked to drop such thinking.
    """
    format = request.format
    binds = format.signs_thinking and providers.model_named(request.model).binds_thinking
    if not (binds and (betas := format.betas_to_drop_invalid(request))):
        return body, []
    outgoing = Outgoing(list(request.history.messages), offer_recall=False, drop_invalid=True)
    return format.body(request, outgoing), betas
