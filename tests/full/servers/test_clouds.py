"""Anthropic's SDK on Bedrock and on Vertex, through the proxy, with dummy credentials."""

import anthropic
import pytest
from aiohttp.test_utils import make_mocked_request

from hotset.proxy.upstream import Upstream
from tests.providers import Agent, Call, Provider, Proxy, Reply, file_text
from tests.providers.clouds import AWS_KEY, AWS_SECRET
from tests.proxy.scene import BUDGET, RECALL

CREDENTIALS = {"AWS_ACCESS_KEY_ID": AWS_KEY, "AWS_SECRET_ACCESS_KEY": AWS_SECRET}
MODELS = {
    "bedrock": "us.anthropic.claude-sonnet-4-5-20250929-v1:0",
    "vertex": "claude-sonnet-4-5@20250929",
}


@pytest.fixture(scope="module")
def chain(tmp_path_factory):
    env = CREDENTIALS | {"AWS_EC2_METADATA_DISABLED": "true"}
    with (
        Provider() as provider,
        Proxy(provider.url, tmp_path_factory.mktemp("home"), budget=BUDGET, env=env) as proxy,
    ):
        yield provider, proxy


def client_for(cloud, url, secret=AWS_SECRET):
    if cloud == "vertex":
        return anthropic.AnthropicVertex(
            base_url=f"{url}/v1", region="global", project_id="p", access_token="dummy"
        )
    return anthropic.AnthropicBedrock(
        base_url=url, aws_access_key=AWS_KEY, aws_secret_key=secret, aws_region="us-east-1"
    )


def long_request(cloud):
    agent = Agent("", "messages", model=MODELS[cloud], stream=False).say("Read them.")
    for n in range(10):
        agent.recite(Call("Read", {"file_path": f"m{n}.py"}), file_text(n, 2_000))
    return agent.body()


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("cloud", MODELS)
def test_budget_holds_and_a_recall_stays_hidden(chain, cloud, stream):
    provider, proxy = chain
    recall = Call(RECALL, {"grep": file_text(0).splitlines()[5].split("\t")[1]})
    provider.queue(Reply("Let me look. ", calls=[recall]), Reply("Found it."))
    messages = client_for(cloud, proxy.url).messages

    if stream:
        with messages.stream(**long_request(cloud)) as events:
            reply = events.get_final_message()
    else:
        reply = messages.create(**long_request(cloud))

    assert [block.text for block in reply.content] == ["Let me look. ", "Found it."]
    assert recall.arguments["grep"] in provider.last.results[recall.id]
    assert provider.prompts[-2].tokens <= BUDGET and not provider.rejected


def test_error_in_a_bedrock_stream_reaches_the_sdk(chain):
    provider, proxy = chain
    provider.queue(Reply("Well, so far so good.", error="Too many tokens, please wait."))

    with pytest.raises(Exception, match="Too many tokens"):
        list(
            client_for("bedrock", proxy.url).messages.create(**long_request("bedrock"), stream=True)
        )


def test_hotset_signs_for_no_one_who_lacks_its_key(chain):
    provider, proxy = chain
    before = len(provider.requests)

    with pytest.raises(anthropic.PermissionDeniedError, match="will not sign"):
        client_for("bedrock", proxy.url, "another").messages.create(**long_request("bedrock"))
    assert len(provider.requests) == before


@pytest.mark.parametrize(
    ("path", "host"),
    [
        ("/model/anthropic.claude/invoke", "bedrock-runtime.eu-west-1.amazonaws.com/model"),
        ("/inference-profiles", "bedrock.eu-west-1.amazonaws.com/inference-profiles"),
        ("/projects/p/locations/us-east5/publishers", "us-east5-aiplatform.googleapis.com/v1/proj"),
        ("/v1/projects/p/locations/global/publishers", "aiplatform.googleapis.com/v1/projects"),
        ("/v1beta/models/gemini:generateContent", "generativelanguage.googleapis.com/v1beta"),
    ],
)
async def test_with_no_upstream_the_path_chooses_the_host(monkeypatch, path, host):
    monkeypatch.setenv("AWS_REGION", "eu-west-1")
    upstream = Upstream(None)
    url = upstream.url_for(make_mocked_request("POST", path))
    await upstream.close()

    assert str(url).startswith(f"https://{host}")
