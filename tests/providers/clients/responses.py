import json

from ..prompt import Call
from .answer import KEY, Answer

ENDINGS = ("response.completed", "response.incomplete")


class ResponsesClient:
    """Spells history as Codex does: nothing is stored, and items are echoed with their ids."""

    path = "/v1/responses"
    model = "gpt-5.6"

    @property
    def headers(self):
        return {"authorization": f"Bearer {KEY}"}

    def tool(self, name, schema):
        described = {"name": name, "description": f"The {name} tool."}
        return {"type": "function", **described, "parameters": schema, "strict": False}

    def say(self, history, text):
        content = [{"type": "input_text", "text": text}] if isinstance(text, str) else text
        history.append({"type": "message", "role": "user", "content": content})

    def give(self, history, call, output, error):
        kind = "custom_tool_call" if isinstance(call.arguments, str) else "function_call"
        history.append({"type": f"{kind}_output", "call_id": call.id, "output": output})

    def spell(self, call):
        named = {"call_id": call.id, "name": call.name}
        if isinstance(call.arguments, str):
            return [{"type": "custom_tool_call", **named, "input": call.arguments}]
        return [{"type": "function_call", **named, "arguments": call.spelled}]

    def echo(self, history, items):
        for item in items:
            history.append(item | {"content": None} if item["type"] == "reasoning" else item)

    def body(self, agent):
        stateless = {"store": False, "include": ["reasoning.encrypted_content"]}
        return {"instructions": agent.system, "input": list(agent.history), **stateless}

    def assemble(self, events):
        numbers = [event["sequence_number"] for event in events]
        assert numbers == list(range(len(events))), f"sequence numbers: {numbers}"
        created, *middle, ending = events
        assert created["type"] == "response.created" and ending["type"] in ENDINGS
        if middle and middle[0]["type"] == "response.in_progress":
            del middle[0]
        done, item, spelled = [], None, ""
        for event in middle:
            assert event.get("output_index") == len(done), f"out of place: {event}"
            assert (item is None) == (event["type"] == "response.output_item.added"), event
            if item is None:
                item, spelled = event["item"], ""
            elif event["type"] == "response.output_item.done":
                assert event["item"].get("id") == item.get("id")
                assert spelled == _text(event["item"]), "the deltas and the item disagree"
                done.append(event["item"])
                item = None
            else:
                assert event["item_id"] == item["id"]
                spelled += event.get("delta", "")
        assert item is None, "an item was left open"
        assert ending["response"]["output"] == done, "the final output is not what was streamed"
        return ending["response"]

    def read(self, response):
        assert response["object"] == "response"
        output = response["output"]
        calls = [
            Call(item["name"], item.get("input") or json.loads(item["arguments"]), item["call_id"])
            for item in output
            if item["type"] in ("function_call", "custom_tool_call")
        ]
        return Answer(
            text="".join(_text(item) for item in output if item["type"] == "message"),
            thinking=[_text(item) for item in output if item["type"] == "reasoning"],
            calls=calls,
            items=output,
            prompt_tokens=(response.get("usage") or {}).get("input_tokens"),
            whole=response,
        )


def _text(item):
    match item["type"]:
        case "message" | "reasoning":
            return "".join(part["text"] for part in item.get("summary", item.get("content")))
        case "function_call":
            return item["arguments"]
        case "custom_tool_call":
            return item["input"]
    return ""
