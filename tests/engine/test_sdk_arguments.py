"""A window passes on what an SDK takes beside JSON."""

import anthropic
import openai
import pydantic
import pytest

from hotset import HotsetError, Window
from tests.providers import Call, Provider, Reply

ASKED = [{"role": "user", "content": "Which city?"}]
READ = {"name": "Read", "input_schema": {"type": "object"}}


class Place(pydantic.BaseModel):
    city: str


def sender(api, url):
    gpt = openai.OpenAI(base_url=f"{url}/v1", api_key="dummy")
    strict = {"model": "gpt-5", "tools": [openai.pydantic_function_tool(Place)]}
    if api == "chat":
        return gpt.chat.completions.parse, strict | {"messages": ASKED, "response_format": Place}
    if api == "responses":
        return gpt.responses.parse, strict | {"input": ASKED, "text_format": Place}
    request = {"model": "claude-sonnet-4-6", "max_tokens": 9, "messages": ASKED, "tools": [READ]}
    request |= {"output_format": Place, "system": anthropic.omit, "timeout": anthropic.Timeout(240)}
    return anthropic.Anthropic(base_url=url, api_key="dummy").messages.parse, request


@pytest.mark.parametrize("api", ["messages", "chat", "responses"])
def test_parse_works_through_a_recall(api):
    recall = Call("hotset_recall", {"ref": None, "lines": None, "grep": "city", "query": None})
    with Provider() as provider:
        guess = '{"city": "Paris"}'
        provider.queue(Reply(guess, calls=[recall]), Reply('{"city": "Rome"}'))
        parse, request = sender(api, provider.url)

        reply = Window().call(lambda body: parse(**body), request)

    assert "Rome" in str(reply) and "Which city?" in provider.last.results[recall.id]
    assert b'"city":{' in provider.requests[-1].body.replace(b" ", b"")
    assert api == "chat" or b"parsed" not in provider.requests[-1].body


def test_a_pydantic_tool_is_still_parsed_into_its_class():
    with Provider(Reply(calls=[Call("Place", {"city": "Rome"})])) as provider:
        parse, request = sender("chat", provider.url)
        [call] = parse(**Window().pack(request)).choices[0].message.tool_calls

    assert call.function.parsed_arguments == Place(city="Rome")


def test_tools_that_are_not_json_are_still_refused():
    with pytest.raises(HotsetError, match="cannot be sent as JSON"):
        Window().pack({"model": "gpt-5", "messages": ASKED, "tools": [print]})
