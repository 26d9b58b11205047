"""Amazon Bedrock's two differences from Anthropic's API: signed requests, and binary streams."""

import hmac
import re
import struct
from base64 import b64decode, b64encode
from binascii import crc32
from collections.abc import Mapping
from functools import cache
from typing import Any

from aiohttp import web
from multidict import CIMultiDict
from yarl import URL

from hotset.base import jsonio
from hotset.errors import NotSigned, needs_extra
from hotset.wire import sse

with needs_extra("bedrock"):
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.eventstream import EventStreamBuffer, ParserError
    from botocore.exceptions import BotoCoreError, ClientError
    from botocore.session import Session

_SIGNATURE = re.compile(r"SignedHeaders=([^,\s]+),\s*Signature=([0-9a-f]+)")
_OF_THE_SIGNATURE = ("authorization", "x-amz-date", "x-amz-security-token", "x-amz-content-sha256")
_STRING = 7
_EXCEPTION = "exception"
NO_CREDENTIALS = (
    "a request to Bedrock has to be signed again, and hotset has no working AWS credentials. "
    "Start it with the client's AWS profile, or use a Bedrock API key"
)
OTHER_CREDENTIALS = (
    "this request is not signed with the AWS key that hotset has, so hotset will not sign it. "
    "Give both the same key, use a Bedrock API key, or start the client with `hotset run`"
)


@cache
def _session() -> Any:
    return Session()


def _signer(region: str) -> Any:
    """It may wait for the network, to renew a login's credentials."""
    try:
        if credentials := _session().get_credentials():
            return SigV4Auth(credentials.get_frozen_credentials(), "bedrock", region)
    except (BotoCoreError, ClientError):
        pass
    raise NotSigned(NO_CREDENTIALS)


def check_signature(request: web.Request, body: bytes, region: str) -> None:
    """hotset signs only for a caller that has the same key, so it lends its own to no one."""
    found, signer = _SIGNATURE.search(request.headers["authorization"]), _signer(region)
    names = found[1].split(";") if found else []
    headers = {name: ",".join(request.headers.getall(name, [])) for name in names}
    theirs = AWSRequest(request.method, f"http://{request.host}{request.raw_path}", headers, body)
    theirs.context["timestamp"] = request.headers.get("x-amz-date", "")
    # botocore would choose the headers itself, and clients differ in which they sign.
    signer.headers_to_sign = lambda signed: signed.headers
    expected = signer.signature(
        signer.string_to_sign(theirs, signer.canonical_request(theirs)), theirs
    )
    if not (found and hmac.compare_digest(expected, found[2])):
        raise NotSigned(OTHER_CREDENTIALS)


def signed(
    method: str, url: URL, headers: Mapping[str, str], body: bytes, region: str
) -> CIMultiDict[str]:
    """The headers, with a signature for that host and that body in place of the client's."""
    kept = CIMultiDict((n, v) for n, v in headers.items() if n.lower() not in _OF_THE_SIGNATURE)
    covered = {n: v for n, v in kept.items() if n.lower().startswith(("x-amz", "content-type"))}
    ours = AWSRequest(method, str(url), covered, body)
    _signer(region).add_auth(ours)
    kept.update(ours.headers.items())
    return kept


class Decoder(sse.Decoder):
    """Gives each frame as the event that Anthropic's own API would have sent."""

    def __init__(self) -> None:
        self._frames = EventStreamBuffer()

    def feed(self, chunk: bytes) -> list[sse.Event]:
        self._frames.add_data(chunk)
        try:
            found = [_event(frame.headers, frame.payload) for frame in self._frames]
        except (ParserError, LookupError, ValueError):
            raise sse.BadFrame from None
        return [sse.Event(sse.encode(data), data) for data in found if "type" in data]


def _event(headers: Mapping[str, str], payload: bytes) -> jsonio.Json:
    said = jsonio.object_in(payload) or {}
    if headers.get(":message-type") == "event":
        return jsonio.object_in(b64decode(said["bytes"])) or {}
    kind = headers.get(":exception-type") or "internalServerException"
    return {
        "type": "error",
        "error": said or {"message": headers.get(":error-message")},
        _EXCEPTION: kind,
    }


def framed(events: bytes) -> bytes:
    """Server-sent events as frames. botocore reads these, and has nothing that writes them."""
    frames = []
    for event in sse.Decoder().feed(events) if events else ():
        data, headers = event.data, {":content-type": "application/json"}
        if data.get("type") == "error":
            kind = data.get(_EXCEPTION) or "internalServerException"
            headers |= {":message-type": "exception", ":exception-type": kind}
            frames.append(_frame(headers, jsonio.dumps(data.get("error"))))
        elif data.get("type") != "ping":
            headers |= {":message-type": "event", ":event-type": "chunk"}
            encoded = b64encode(jsonio.dumps(data)).decode()
            frames.append(_frame(headers, jsonio.dumps({"bytes": encoded})))
    return b"".join(frames)


def _frame(headers: Mapping[str, str], payload: bytes) -> bytes:
    listed = b"".join(
        struct.pack(f"!B{len(name)}sBH{len(value)}s", len(name), name, _STRING, len(value), value)
        for name, value in ((name.encode(), value.encode()) for name, value in headers.items())
    )
    prelude = struct.pack("!II", len(listed) + len(payload) + 16, len(listed))
    message = prelude + struct.pack("!I", crc32(prelude)) + listed + payload
    return message + struct.pack("!I", crc32(message))
