import json

import pytest

from tests.providers import APIS, Agent, Call, Provider, Reply, file_text
from tests.providers import request as http


class Scene:
    """An agent whose requests, edited or not, go to the strict mock provider."""

    def __init__(self, provider, api, **options):
        self.provider, self.api = provider, api
        self.agent = Agent(provider.url, api, stream=False, **options)

    def read(self, *paths, thinking=None, tokens=250):
        calls = [Call("Read", {"file_path": path}) for path in paths]
        self.call(*calls, thinking=thinking, output=lambda call: self.text(call, tokens))

    def call(self, *calls, thinking=None, output=lambda call: "ok"):
        self.provider.queue(Reply(calls=calls, thinking=thinking))
        for call in self.agent.send().calls:
            self.agent.give(call, output(call))

    def answer(self, text, then=None):
        self.provider.queue(Reply(text))
        self.agent.send()
        if then:
            self.agent.say(then)

    @staticmethod
    def text(call, tokens=250):
        path = call if isinstance(call, str) else call.arguments["file_path"]
        return f"contents of {path}\n" + file_text(sum(path.encode()), tokens)

    def post(self, request):
        status, _, body = http(self.agent.endpoint, "POST", json.dumps(request), self.agent.headers)
        assert status == 200, body
        return json.loads(body)

    def sent(self, request):
        """The prompt as the provider read it, having accepted it."""
        self.post(request)
        return self.provider.last


@pytest.fixture(scope="module")
def running_provider():
    with Provider() as provider:
        yield provider


@pytest.fixture
def provider(running_provider):
    running_provider.reset()
    return running_provider


@pytest.fixture(params=APIS)
def scene(request, provider):
    return Scene(provider, request.param)


@pytest.fixture
def stage(provider):
    return lambda api, **options: Scene(provider, api, **options)
