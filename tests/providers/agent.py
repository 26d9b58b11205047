"""A client that keeps a conversation and resends all of it, as coding agents do."""

import copy
import http.client
import json
from contextlib import closing, contextmanager, suppress
from urllib.parse import urlsplit

from .clients import CLIENTS, StreamError
from .waiting import PATIENCE

SYSTEM = "You are a coding agent. Keep every change small, and run the tests."
TOOLS = {"Read": ["file_path"], "Bash": ["command"], "Edit": ["file_path", "old", "new"]}


class Refused(Exception):
    def __init__(self, status, headers, body):
        super().__init__(f"{status}: {body[:500]!r}")
        self.status, self.headers, self.body = status, headers, body


@contextmanager
def connect(url, method="GET", body=None, headers=None):
    """A connection on which the request has been sent. Leaving the block hangs up."""
    host = urlsplit(url).netloc
    with closing(http.client.HTTPConnection(host, timeout=PATIENCE)) as connection:
        # A server may refuse a body and hang up before it is all sent. The answer still arrives.
        with suppress(BrokenPipeError, ConnectionResetError):
            connection.request(method, url.partition(host)[2], body, headers or {})
        yield connection


def request(url, method="GET", body=None, headers=None):
    """The status, headers and body of one exchange."""
    with connect(url, method, body, headers) as connection, connection.getresponse() as response:
        return response.status, response.headers, response.read()


def read_events(response):
    """Each event's data as it arrives. A comment, which keeps a stream alive, gives None."""
    name, data = None, []
    for line in response:
        key, _, value = line.decode().rstrip("\r\n").partition(":")
        value = value.removeprefix(" ")
        if key == "event":
            name = value
        elif key == "data":
            data.append(value)
        elif line.startswith(b":"):
            yield None
        elif not key and data:
            event = "[DONE]" if data == ["[DONE]"] else json.loads("\n".join(data))
            expected = None if event == "[DONE]" else event.get("type")
            assert name == expected, f"event {name} carries {expected}"
            yield event
            name, data = None, []
    assert not data, "the stream ends inside an event"


class Agent:
    def __init__(
        self,
        url,
        api,
        *,
        model=None,
        stream=True,
        system=SYSTEM,
        tools=TOOLS,
        ttl="5m",
        headers=None,
        extra=None,
    ):
        """`tools` maps a name to its string parameters, and `extra` is merged into each body."""
        self.url, self.api, self.client = url, api, CLIENTS[api]
        self.model = model or self.client.model
        self.stream, self.system, self.ttl, self.extra = stream, system, ttl, dict(extra or {})
        self.tools = [self.client.tool(name, _schema(fields)) for name, fields in tools.items()]
        self.headers = {"content-type": "application/json", **self.client.headers}
        self.headers |= headers or {}
        self.history = []

    @property
    def endpoint(self):
        return self.url + (self.client.path_for(self) if self.api == "gemini" else self.client.path)

    def say(self, text):
        self.client.say(self.history, text)
        return self

    def give(self, call, output, error=False):
        self.client.give(self.history, call, output, error)
        return self

    def recite(self, call, output):
        self.client.echo(self.history, self.client.spell(call))
        return self.give(call, output)

    def fork(self):
        return copy.deepcopy(self)

    def body(self):
        if self.api == "gemini":
            return self.client.body(self) | self.extra
        body = {"model": self.model, **self.client.body(self)}
        body |= {"tools": self.tools} if self.tools else {}
        return body | ({"stream": True} if self.stream else {}) | self.extra

    def post(self, payload=None):
        payload = payload or json.dumps(self.body()).encode()
        return connect(self.endpoint, "POST", payload, self.headers)

    @contextmanager
    def open(self, payload=None):
        with self.post(payload) as connection, connection.getresponse() as response:
            yield response

    def send(self, on_event=None):
        with self.open() as response:
            answer = self.receive(response, on_event)
        self.client.echo(self.history, answer.items)
        return answer

    def receive(self, response, on_event=None):
        if response.status != 200:
            raise Refused(response.status, response.headers, response.read())
        kind = "text/event-stream" if self.stream else "application/json"
        assert response.headers.get_content_type() == kind
        events = []
        if self.stream:
            for event in read_events(response):
                if on_event:
                    on_event(event)
                if event is not None:
                    events.append(event)
            for event in events:
                if isinstance(event, dict) and (event.get("type") == "error" or "error" in event):
                    raise StreamError(event, events)
            whole = self.client.assemble(events)
        else:
            whole = json.loads(response.read())
        answer = self.client.read(whole)
        answer.events, answer.headers = events, response.headers
        return answer

    def run(self, text, tool, limit=1_000):
        self.say(text)
        for _ in range(limit):
            answer = self.send()
            if not answer.calls:
                return answer
            for call in answer.calls:
                self.give(call, tool(call))
        raise AssertionError("the model never stopped calling tools")


def _schema(fields):
    return {"type": "object", "properties": {name: {"type": "string"} for name in fields}}
