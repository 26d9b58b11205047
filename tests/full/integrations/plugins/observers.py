"""What a LiteLLM deployment runs beside hotset: a guardrail that masks, and a log of spend."""

import json
from pathlib import Path

from litellm.integrations.custom_guardrail import CustomGuardrail
from litellm.integrations.custom_logger import CustomLogger


def masked(value):
    return json.loads(json.dumps(value).replace("swordfish", "[masked]"))


class Mask(CustomGuardrail):
    async def async_pre_call_hook(self, user_api_key_dict, cache, data, call_type):
        return data | {"messages": masked(data["messages"])}

    async def async_post_call_success_hook(self, data, user_api_key_dict, response):
        message = response.choices[0].message
        message.content = masked(message.content)
        return response

    async def async_post_call_streaming_iterator_hook(
        self, user_api_key_dict, response, request_data
    ):
        async for chunk in response:
            for choice in chunk.choices:
                choice.delta.content = masked(choice.delta.content)
            yield chunk


class Spend(CustomLogger):
    async def async_log_success_event(self, kwargs, response_obj, start_time, end_time):
        entry = kwargs["standard_logging_object"]
        row = {name: entry[name] for name in ("end_user", "prompt_tokens", "response_cost")}
        with Path("spend.jsonl").open("a") as log:
            print(json.dumps(row | {"key": entry["metadata"]["user_api_key_hash"]}), file=log)


spend = Spend()
early = Mask(guardrail_name="early", event_hook=["pre_call", "post_call"])
