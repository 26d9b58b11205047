"""The APIs whose path names the model: Gemini's, and Claude's on Vertex and on Bedrock."""

import base64
import binascii
import json
import re
import struct

from . import gemini, messages
from .prompt import require

AWS_KEY, AWS_SECRET = "AKIADUMMYDUMMYDUMMY0", "dummy-secret-0123456789"
_GEMINI = re.compile(r"/models/([^/]+):(stream)?[gG]enerateContent$")
_VERTEX = re.compile(r"/publishers/anthropic/models/([^/]+):(stream)?[rR]awPredict$")
_BEDROCK = re.compile(r"/model/([^/]+)/invoke(-with-response-stream)?$")


def api_at(path):
    claude = _VERTEX.search(path) or _BEDROCK.search(path)
    return gemini if _GEMINI.search(path) else messages if claude else None


def is_bedrock(path):
    return bool(_BEDROCK.search(path))


def completed(request, raw, body, headers):
    """The body with what its path implies, once the cloud's own rules have passed it."""
    path = request.path
    if not (found := _GEMINI.search(path) or _VERTEX.search(path) or _BEDROCK.search(path)):
        return body
    if found[1] != "count-tokens":
        require("model" not in body, "model: Extra inputs are not permitted")
    if found.re is not _VERTEX:
        require("stream" not in body, "stream: Extra inputs are not permitted")
    if found.re is not _GEMINI:
        require(body.get("anthropic_version"), "anthropic_version: Field required")
        headers["anthropic-version"] = "2023-06-01"
    if headers.get("authorization", "").startswith("AWS4"):
        _check_signature(request, raw)
    return body | {"model": found[1], "stream": bool(found[2])}


def _check_signature(request, raw):
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials

    given = request.headers["authorization"]
    region, names = re.search(r"/([\w-]+)/bedrock/.*SignedHeaders=([^,]+)", given).groups()
    headers = {name: request.headers[name] for name in names.split(";")}
    received = AWSRequest("POST", f"http://{request.host}{request.raw_path}", headers, raw)
    received.context["timestamp"] = request.headers["x-amz-date"]
    signer = SigV4Auth(Credentials(AWS_KEY, AWS_SECRET), "bedrock", region)
    signed = signer.string_to_sign(received, signer.canonical_request(received))
    matches = given.endswith(signer.signature(signed, received))
    require(matches, "The request signature we calculated does not match.", status=403)


def bedrock_frame(event):
    """docs.aws.amazon.com/transcribe/latest/dg/streaming-setting-up.html, on event streams."""
    if event["type"] == "ping":
        return b""
    names = {":message-type": "event", ":event-type": "chunk"}
    said = {"bytes": base64.b64encode(json.dumps(event).encode()).decode()}
    if event["type"] == "error":
        names = {":message-type": "exception", ":exception-type": "throttlingException"}
        said = {"message": event["error"]["message"]}
    headers = b""
    for name, value in names.items():
        headers += bytes([len(name)]) + name.encode() + b"\x07"
        headers += struct.pack(">H", len(value)) + value.encode()
    payload = json.dumps(said).encode()
    frame = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    frame += struct.pack(">I", binascii.crc32(frame)) + headers + payload
    return frame + struct.pack(">I", binascii.crc32(frame))
