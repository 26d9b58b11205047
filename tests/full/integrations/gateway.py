"""The LiteLLM proxy as its users run it: a process, from an environment of its own."""

import json
from pathlib import Path

from tests.full.integrations.story import BINDING, BUDGET, CHAT_GPT, CLAUDE, GPT, KEY
from tests.providers import Agent, StreamError
from tests.providers.process import Server

HERE = Path(__file__).parent
BIN = HERE.parents[2] / ".venv-litellm" / "bin"
MASTER_KEY = "sk-dummy-master-key-for-the-tests"
# Aliases say nothing of the model, as many deployments' do.
DEPLOYED = {
    "steady": f"anthropic/{CLAUDE}",
    "newest": f"anthropic/{BINDING}",
    "chatty": f"openai/{CHAT_GPT}",
    "clever": f"openai/{GPT}",
}


class GatewayAgent(Agent):
    """Allows for what LiteLLM does to every stream, with hotset or without."""

    def receive(self, response, on_event=None):
        if not (self.stream and response.status == 200) or self.api == "messages":
            return super().receive(response, on_event)
        events = []
        for line in response:
            if line.startswith(b"data: {"):
                events.append(event := json.loads(line[5:]))
                if on_event:
                    on_event(event)
                if "error" in event or event.get("type") == "response.failed":
                    raise StreamError(event, events)
        if self.api == "responses":
            answer = self.client.read(events[-1]["response"])
            done = [e["item"] for e in events if e["type"] == "response.output_item.done"]
            assert [item["type"] for item in done] == [item["type"] for item in answer.items]
        else:
            chunks = [event | {"choices": []} if event.get("usage") else event for event in events]
            answer = self.client.read(self.client.assemble([*chunks, "[DONE]"]))
            answer.items[0] |= _thinking([c["delta"] for e in chunks for c in e["choices"]])
        answer.events = events
        return answer


def _thinking(deltas):
    blocks, said = [], ""
    for delta in deltas:
        said += delta.get("reasoning_content") or ""
        for block in delta.get("thinking_blocks") or ():
            if block.get("signature"):
                blocks.append(block | {"thinking": said})
                said = ""
    return {"thinking_blocks": blocks} if blocks else {}


class Gateway(Server):
    def __init__(self, upstream, home, **env):
        self.upstream, self.store = upstream, Path(home) / "hotset.db"
        own = {
            "PYTHONPATH": str(HERE / "plugins"),
            "LITELLM_LOCAL_MODEL_COST_MAP": "True",
            "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
            "HOTSET_BUDGET": str(BUDGET),
            "HOTSET_STORE": str(self.store),
        }
        super().__init__(home, own | env)
        (self.home / "config.yaml").write_text(json.dumps(self.config()))
        (self.home / "spend.jsonl").touch()

    def command(self):
        flags = ["--config", "config.yaml", "--host", "127.0.0.1", "--port", str(self.port)]
        return [BIN / "litellm", *flags]

    def config(self):
        def deployment(alias, model):
            base = self.upstream + "/v1" * model.startswith("openai/")
            return {
                "model_name": alias,
                "litellm_params": {"model": model, "api_base": base, "api_key": KEY},
            }

        mask = {"guardrail": "observers.Mask", "mode": ["pre_call", "post_call"]}
        return {
            "model_list": [deployment(*entry) for entry in DEPLOYED.items()],
            "litellm_settings": {
                "callbacks": [
                    "observers.early",
                    "hotset.integrations.litellm.callback",
                    "observers.spend",
                ],
                "telemetry": False,
            },
            "router_settings": {"num_retries": 0, "disable_cooldowns": True},
            "general_settings": {"master_key": MASTER_KEY},
            "guardrails": [{"guardrail_name": "mask", "litellm_params": mask}],
        }

    def agent(self, api, model, headers=None, **options):
        keys = {"authorization": f"Bearer {MASTER_KEY}", "x-api-key": MASTER_KEY}
        return GatewayAgent(self.url, api, model=model, headers=keys | (headers or {}), **options)

    def spent(self, user):
        *lines, _unfinished = (self.home / "spend.jsonl").read_text().split("\n")
        return [row for row in map(json.loads, lines) if row["end_user"] == user]

    def stop(self):
        self.kill()
