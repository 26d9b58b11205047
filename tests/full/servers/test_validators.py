"""What hotset sends is judged, or translated, by programs that others wrote."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.engine.test_profiles import converse
from tests.full.integrations.gateway import MASTER_KEY, Gateway, GatewayAgent
from tests.full.integrations.story import BINDING, GPT
from tests.providers import Provider, Proxy
from tests.proxy.scene import BUDGET, Scene

PYTHON = Path(__file__).parents[3] / ".tools" / "validators" / "bin" / "python"
VALIDATE = """
import json, sys
from mistral_common.protocol.instruct.request import ChatCompletionRequest
from mistral_common.protocol.instruct.validator import MistralRequestValidatorV13, ValidationMode

validator = MistralRequestValidatorV13(ValidationMode.serving)
for body in json.load(sys.stdin):
    for message in body["messages"]:
        message.pop("refusal", None)  # The mock's own addition to its replies.
    request = ChatCompletionRequest.from_openai(body["messages"], body["tools"], model="devstral")
    validator.validate_request(request)
    print("valid")
"""


def test_mistrals_own_validator_passes_what_is_sent():
    bodies = [p.body for seed in range(3) for p in converse("chat", "mistral", seed).model.prompts]

    judged = subprocess.run(
        [PYTHON, "-c", VALIDATE], input=json.dumps(bodies), capture_output=True, text=True
    )

    assert judged.stdout.split() == ["valid"] * len(bodies), judged.stderr


class Translator(Gateway):
    """LiteLLM alone, behind hotset. Its models keep their names, as OpenRouter's do."""

    def config(self):
        config = super().config()
        for deployment in config["model_list"]:
            deployment["model_name"] = deployment["litellm_params"]["model"]
        return config | {"litellm_settings": {"telemetry": False}, "guardrails": []}


@pytest.fixture(scope="module")
def chain(tmp_path_factory):
    with (
        Provider() as provider,
        Translator(provider.url, tmp_path_factory.mktemp("litellm")) as gateway,
        Proxy(gateway.url, tmp_path_factory.mktemp("home"), budget=BUDGET) as proxy,
    ):
        yield provider, proxy


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize(
    ("api", "model"), [("chat", f"anthropic/{BINDING}"), ("messages", f"openai/{GPT}")]
)
def test_litellm_translates_evictions_and_recalls_into_another_api(chain, api, model, stream):
    provider, proxy = chain
    keys = {"authorization": f"Bearer {MASTER_KEY}", "x-api-key": MASTER_KEY}
    agent = GatewayAgent(proxy.url, api, model=model, stream=stream, headers=keys)
    scene = Scene(provider, agent.say(f"Fix the test, by {api} and {stream}."))
    gone = scene.evicted()

    assert scene.outputs[gone.id] in scene.recall(ref=scene.ref(gone))
    scene.fill(3)
    assert scene.seen.api != api and scene.seen.tokens <= BUDGET and not provider.rejected
