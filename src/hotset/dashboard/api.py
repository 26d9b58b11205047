"""The dashboard's files, which hold no data, and its JSON, which needs the key."""

import asyncio
import shlex
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from importlib.resources import files
from threading import Event, Lock
from typing import Any

import msgspec
from aiohttp import web
from cachetools import LRUCache

from hotset.base import jsonio
from hotset.base.access import is_secret
from hotset.base.jsonio import Json
from hotset.base.settings import Settings, checked
from hotset.core.conversation.blocks import digest
from hotset.dashboard import KEY_HEADER, PREFIX
from hotset.dashboard.status import status
from hotset.errors import HotsetError, StoreError
from hotset.store import Store
from hotset.store.sql import BUDGET, PAUSED, storable
from hotset.store.sqlite import SqliteStore
from hotset.store.steering import Action, check, set_budget, set_paused, steer
from hotset.store.timeline import Follower
from hotset.store.totals import totals

FOLLOWED = 3
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_HEADERS = {
    # With trusted types the browser itself refuses to read any string as markup.
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cache-control": "no-store",
}

Query = Mapping[str, str]


def _json(body: bytes | None, status: int = 200) -> web.Response:
    if body is None:
        return web.Response(status=204, headers=_HEADERS)
    return web.Response(status=status, body=body, content_type="application/json", headers=_HEADERS)


def _error(status: int, message: str) -> web.Response:
    return _json(jsonio.dumps({"error": message}), status)


class Dashboard:
    """A view that has not changed since the version that the page has `seen` is answered 204."""

    def __init__(self, settings: Settings, store: Store, finished: Event):
        self.settings, self.store, self._finished = settings, store, finished
        self._files = {file.name: file for file in (files(__package__) / "static").iterdir()}
        self._followers: LRUCache[str, Follower] = LRUCache(FOLLOWED)
        self._lock = Lock()
        self._routes: dict[tuple[str, str], Callable[[Query], bytes | None]] = {
            ("GET", "api/conversations"): self._conversations,
            ("GET", "api/conversation"): self._conversation,
            ("GET", "api/block"): self._block,
            ("GET", "api/status"): self._status,
            ("POST", "api/steer"): self._steer,
            ("POST", "api/budget"): self._budget,
            ("POST", "api/pause"): self._pause,
        }

    async def handle(self, request: web.Request) -> web.StreamResponse:
        if not request.match_info["rest"]:
            return web.Response(status=302, headers={"location": PREFIX + "/"})
        name = request.match_info["rest"][1:] or "index.html"
        if request.method in ("GET", "HEAD") and name in self._files:
            body, kind = self._files[name].read_bytes(), _TYPES.get(name.rpartition(".")[2])
            return web.Response(body=body, content_type=kind, charset="utf-8", headers=_HEADERS)
        route = self._routes.get((request.method, name))
        if route is None:
            return _error(404, "the dashboard has no such page.")
        key = self.settings.dashboard_key
        if not (key and is_secret(request.headers.get(KEY_HEADER, ""), key)):
            return _error(401, "the dashboard's key is missing or wrong.")
        query = {name: storable(value) for name, value in request.query.items()}
        try:
            return _json(await asyncio.to_thread(route, query))
        except StoreError as error:
            return _error(503, str(error))
        except HotsetError as error:
            return _error(400, str(error))

    def _conversations(self, query: Query) -> bytes | None:
        state = "SELECT COUNT(*), MAX(updated), SUM(steps) FROM conversations WHERE tenant = ?"
        finished, chosen = self._finished.is_set(), list(map(self.store.noted, (BUDGET, PAUSED)))
        version = digest(repr((self.store.rows(state), chosen, finished)))
        if query.get("seen") == version:
            return None
        thrashing = """SELECT conversation FROM conversations c WHERE tenant = ? AND EXISTS (
            SELECT 1 FROM ledger l WHERE l.tenant = c.tenant AND l.conversation = c.conversation
            AND l.at = c.updated AND l.thrashing > 0)"""
        about = {
            "version": version,
            "finished": finished,
            "reopen": self._reopening(),
            "thrashing": [name for (name,) in self.store.rows(thrashing)],
        }
        return jsonio.dumps(about | totals(self.store))

    def _reopening(self) -> str | None:
        """The command that shows this store once the server has gone, unless it goes too."""
        words = ["hotset", "show", "--web"]
        if not isinstance(self.store, SqliteStore):
            # Its URL can hold a password.
            words += ["--store", "URL"]
        elif not self.store.path:
            return None
        elif self.settings.store:
            words += ["--store", str(self.store.path.absolute())]
        return shlex.join([*words, *(["--tenant", self.store.tenant] if self.store.tenant else [])])

    def _version(self, conversation: str) -> str:
        query = "SELECT COUNT(*), MAX(at) FROM ledger WHERE tenant = ? AND conversation = ?"
        state = self.store.rows(query, conversation), self.store.steering(conversation)
        return digest(conversation, repr(state))

    @contextmanager
    def _following(self, conversation: str) -> Iterator[Follower]:
        with self._lock:
            follower = self._followers.pop(conversation, None) or Follower(self.store, conversation)
            yield follower
            # One that failed halfway through a read is not put back.
            self._followers[conversation] = follower

    def _conversation(self, query: Query) -> bytes | None:
        conversation = _given(query, "id", str)
        version = self._version(conversation)
        if query.get("seen") == version:
            return None
        with self._following(conversation) as follower:
            shown = msgspec.structs.asdict(follower.read())
            return msgspec.json.encode(shown | {"version": version})

    def _block(self, query: Query) -> bytes:
        """With `request`, also what stood in for the block from that request on."""
        conversation, ref = _given(query, "id", str), _given(query, "ref", str)
        original = self.store.original(ref, conversation)
        if original is None:
            raise HotsetError("the conversation has no such block.")
        shown: Json = {"text": original.text, "attachments": len(original.media), "sent": None}
        if "request" in query:
            place = (ref, _given(query, "request", int))
            with self._following(conversation) as follower:
                if place not in follower.stand_ins:
                    follower.read()
                shown["sent"] = follower.stand_ins.get(place)
        return jsonio.dumps(shown)

    def _status(self, query: Query) -> bytes:
        session = _given(query, "id", str)
        return jsonio.dumps(status(self.store, session, watched=self.settings.watch))

    def _steer(self, query: Query) -> None:
        conversation, ref = _given(query, "id", str), _given(query, "ref", str)
        action = _given(query, "action", Action)
        with self._following(conversation) as follower:
            blocks = follower.read().blocks
        check(blocks, ref, action)
        steer(self.store, conversation, ref, action)

    def _known(self, query: Query) -> str:
        conversation: str = _given(query, "id", str)
        if conversation not in (each.id for each in self.store.conversations()):
            raise HotsetError("there is no such conversation.")
        return conversation

    def _budget(self, query: Query) -> None:
        """With no `tokens`, it goes back to the settings."""
        tokens = query.get("tokens")
        budget = checked({"budget": tokens}, "the budget")["budget"] if tokens else None
        set_budget(self.store, self._known(query), budget)

    def _pause(self, query: Query) -> None:
        set_paused(self.store, self._known(query), _given(query, "paused", bool))


def _given(query: Query, name: str, kind: Any) -> Any:
    try:
        return msgspec.convert(query.get(name), kind, strict=False)
    except msgspec.ValidationError:
        raise HotsetError(f"`{name}` is missing or wrong.") from None
