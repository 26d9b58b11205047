"""What hotset gives up when a provider refuses a request that hotset has changed."""

import logging

from hotset.session.placement import Placed
from hotset.wire.base import Objection, Request

log = logging.getLogger("hotset")


class Retreat:
    def __init__(self, request: Request, *, may_drop_thinking: bool):
        """With `may_drop_thinking`, the provider is asked to drop invalid thinking itself."""
        self._request, self._may_drop_thinking = request, may_drop_thinking
        self._gave_up_thinking = False
        self.may_lengthen_cache = True
        self.orphans = b""
        """The provider's refusals that name an item which has lost the one that followed it."""

    def betas(self, placed: Placed) -> list[str]:
        wanted = self._may_drop_thinking and placed.limits.binds
        return self._request.format.betas_to_drop_invalid(self._request) if wanted else []

    def gives_up_thinking(self, error: bytes, placed: Placed) -> bool:
        """Whether to plan again, without earlier thinking. That is tried once."""
        objections = self._request.format.objections(error)
        if self._gave_up_thinking or Objection.INVALID_THINKING not in objections:
            return False
        log.warning("The provider refused earlier thinking after an edit; retrying without it.")
        self._gave_up_thinking = True
        self._may_drop_thinking &= placed.limits.model.binds_thinking
        return True

    def gives_up_options(self, error: bytes) -> None:
        objections = self._request.format.objections(error)
        if Objection.ORPHAN in objections:
            # What followed it was a recall whose round is lost, to a purge or an outage.
            self.orphans += error
        if Objection.DROPPING in objections:
            # Not every gateway knows the setting. What hotset invalidates, it has left out anyway.
            self._may_drop_thinking = False
        if Objection.LONG_CACHE in objections:
            self.may_lengthen_cache = False
