"""Whose long-term memory a request reads and writes.

Memory crosses from one conversation to another only where something says that they have one owner.
A provider's key does not: keys rotate, and one key often serves many customers.
"""

import re
from pathlib import Path

from hotset.clients import CLIENTS
from hotset.core.conversation.history import Voice
from hotset.session.caller import Caller
from hotset.wire.base import Request

UNNAMED = "unnamed:"
"""Ends the scope of a conversation that is known only by how it opens. Strangers open alike, so
it recalls only what its own history has."""
_LEAD_INS = "|".join(re.escape(c.working_folder) for c in CLIENTS if c.working_folder)
_WORKING_FOLDER = re.compile(rf"(?:{_LEAD_INS})([^\n<]{{1,500}})")


def alone(session: str | None) -> str:
    """The scope that a conversation shares with no other."""
    return f"conversation:{session}" if session else UNNAMED


def scope_of(request: Request, caller: Caller, *, shared: bool, tenant: bool = False) -> str:
    """A `shared` server has several users behind one token or key. A `tenant` is one owner."""
    if caller.scope:
        return caller.scope
    project = _project_of(request, caller)
    if user := caller.user or (shared and caller.device):
        return f"user:{user}/{project}" if project else f"user:{user}"
    if shared:
        # Two people's folders may have one path.
        return alone(caller.session)
    return project or ("default" if caller.client or tenant else alone(caller.session))


def _project_of(request: Request, caller: Caller) -> str | None:
    from hotset.memory import project_scope

    folder = working_folder(request, caller)
    return project_scope(Path(folder)) if folder else None


def working_folder(request: Request, caller: Caller) -> str | None:
    # Unless a coding client wrote it, a user's message is what anyone may have typed.
    opening = request.history.steps[0].pieces
    trusted = (p.text for p in opening if caller.client or p.voice is Voice.SYSTEM)
    found = (_WORKING_FOLDER.search(text) for text in (request.system_text, *trusted))
    folder = next((match[1].strip() for match in found if match), None)
    return folder if folder and "\0" not in folder else None
