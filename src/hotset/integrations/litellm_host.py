"""What the callback asks of the LiteLLM proxy that it runs in."""

from typing import Any

from litellm import ResponsesAPIResponse
from litellm.proxy import proxy_server
from litellm.proxy.hooks.responses_id_security import ResponsesIDSecurity

PREVIOUS = "previous_response_id"


def deployed_model(alias: Any, key: Any) -> str:
    """Prices, the window and the rules of thinking follow the model behind the client's name."""
    router = proxy_server.llm_router
    found = router.get_model_list(alias, key.team_id) if router and isinstance(alias, str) else None
    if not found:
        return str(alias)
    base = (found[0].get("model_info") or {}).get("base_model")
    return str(base or found[0]["litellm_params"]["model"])


async def revealed(response_id: str, key: Any) -> str:
    """Clients hold encrypted ids. Another key's id is refused here, as LiteLLM would refuse it."""
    data = {PREVIOUS: response_id}
    await ResponsesIDSecurity().async_pre_call_hook(key, None, data, "aresponses")
    return data[PREVIOUS]


async def concealed(response_id: str, key: Any) -> str:
    response = ResponsesAPIResponse.model_construct(id=response_id)
    return str((await ResponsesIDSecurity().async_post_call_success_hook({}, key, response)).id)
