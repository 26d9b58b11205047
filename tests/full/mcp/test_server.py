"""`hotset mcp` as a process of its own, driven by the official client."""

import asyncio
import os
import re
import subprocess
import sys
from contextlib import contextmanager

import httpx2
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from hotset import skill
from hotset.core.conversation.tools import RECALL_TOOL

HOTSET = [sys.executable, "-m", "hotset"]
START = {"jsonrpc": "2.0", "id": 1, "method": "initialize"}


@pytest.fixture
def project(tmp_path):
    (tmp_path / "project").mkdir()
    (tmp_path / "project" / "retry.py").write_text("def backoff():\n    return 1\n")
    return tmp_path / "project"


@pytest.fixture
def env(tmp_path):
    """With the model hub off and an empty cache, memory searches by keywords."""
    return {"HOME": str(tmp_path / "home"), "HF_HUB_OFFLINE": "1", "PATH": os.environ["PATH"]}


@pytest.fixture
def stdio(project, env):
    def stdio(cwd=project, **options):
        arguments = [*HOTSET[1:], "mcp"]
        server = StdioServerParameters(command=HOTSET[0], args=arguments, cwd=cwd, env=env)
        return Client(server, **options)

    return stdio


@contextmanager
def listening(project, env, *flags):
    command = [*HOTSET, "mcp", "--port", "0", *flags]
    with subprocess.Popen(command, cwd=project, env=env, stderr=subprocess.PIPE, text=True) as run:
        try:
            yield run.stderr.readline().split()[-1]
        finally:
            run.terminate()


async def call(client, tool, *, fails=False, **arguments):
    result = await client.call_tool(tool, arguments)
    (block,) = result.content
    assert result.is_error == fails, block.text
    return block.text


async def test_tools_have_the_public_names_and_none_is_the_recall_tool(stdio):
    async with stdio() as client:
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}

    required = {name: tool.input_schema.get("required") for name, tool in tools.items()}
    assert required["loadContext"] == ["paths"]
    assert required["switchTask"] == ["task"]
    assert required["getRelevantContext"] == ["query"]
    assert set(re.findall(r"`(\w+) \{", skill.text())) <= tools.keys()
    for name in tools:
        assert re.fullmatch(r"[A-Za-z]+", name)
        assert RECALL_TOOL not in (name, f"hotset_{name}".lower())


async def test_work_over_stdio_survives_a_restart(stdio, project):
    async with stdio() as client:
        await call(client, "switchTask", task="retries")
        loaded = await call(client, "loadContext", paths=["retry.py"])
        await call(client, "pinContext", note="Keep the API stable")
        await call(client, "saveMemory", text="The backoff cap is 30 seconds.")
        await call(client, "switchTask", task="docs", note="Next: jitter")
    (project / "retry.py").write_text("def backoff():\n    return 2\n")

    async with stdio(mode="legacy") as client:
        manifest = await call(client, "switchTask", task="retries")
        relevant = await call(client, "getRelevantContext", query="backoff")

    assert loaded == "[retry.py: lines 1-2 of 2]\n1\tdef backoff():\n2\t    return 1"
    assert "note: Next: jitter\npinned note: Keep the API stable" in manifest
    assert "changed: retry.py" in manifest
    assert "-    return 1\n+    return 2" in relevant
    assert "The backoff cap is 30 seconds." in relevant
    assert relevant.endswith("[retry.py: lines 1-2 of 2]\n1\tdef backoff():\n2\t    return 2")


async def test_memory_stays_in_its_project_and_can_be_forgotten(stdio, tmp_path):
    (tmp_path / "other").mkdir()
    async with stdio() as client, stdio(tmp_path / "other") as other:
        await call(client, "saveMemory", text="Deploys go out on Tuesdays.")
        id = re.search(r"id (\w+)", await call(client, "searchMemory", query="deploys"))[1]

        assert await call(other, "searchMemory", query="deploys") == "No memory matches."
        await call(other, "forgetMemory", id=id, fails=True)
        await call(client, "forgetMemory", id=id)
        assert await call(client, "searchMemory", query="deploys") == "No memory matches."


async def test_bad_calls_are_errors_that_the_model_can_read(stdio, tmp_path):
    (tmp_path / "secret.txt").write_text("swordfish")
    async with stdio() as client:
        for tool, arguments, reason in [
            ("loadContext", {"paths": ["../secret.txt"]}, "outside the roots"),
            ("loadContext", {"paths": ["retyr.py"]}, "did you mean retry.py?"),
            ("loadContext", {"paths": ["retry.py"], "budget": -1}, "budget"),
            ("loadContext", {}, "paths"),
            ("switchTask", {"task": ""}, "Name the task"),
            ("saveMemory", {"text": " "}, "nothing to remember"),
        ]:
            assert reason in await call(client, tool, fails=True, **arguments)

        assert "def backoff" in await call(client, "loadContext", paths="retry.py")


async def test_http_clients_work_at_once_and_those_with_sessions_keep_their_own_task(project, env):
    with listening(project, env) as url:
        async with (
            Client(url, mode="legacy") as first,
            Client(url, mode="legacy") as second,
            Client(url) as sessionless,
        ):
            await call(first, "switchTask", task="one")
            await call(second, "switchTask", task="two")
            await asyncio.gather(*(call(first, "loadContext", paths=["*.py"]) for _ in range(5)))

            assert await call(first, "getRelevantContext", query="") == (
                'Loaded earlier in task "one":\ncurrent: retry.py'
            )
            assert "retry.py" not in await call(second, "getRelevantContext", query="")
            assert "current: retry.py" in await call(sessionless, "switchTask", task="one")


def test_http_refuses_web_pages_on_every_route(project, env):
    with listening(project, env) as url, httpx2.Client(trust_env=False) as http:
        assert url.startswith("http://127.0.0.1:")
        for route in (url, url.replace("/mcp", "/other")):
            for headers in ({"origin": "http://page.example"}, {"host": "page.example"}):
                for method in ("POST", "GET", "OPTIONS"):
                    response = http.request(method, route, headers=headers, json=START)

                    assert response.status_code == 403
                    assert "access-control-allow-origin" not in response.headers

        taken = [*HOTSET, "mcp", "--port", str(httpx2.URL(url).port)]
        second = subprocess.run(taken, cwd=project, env=env, capture_output=True, text=True)
        assert re.fullmatch(r"hotset: cannot listen .* already in use\. .*\n", second.stderr)


async def test_http_with_a_token_serves_only_those_who_send_it(project, env):
    with listening(project, env | {"HOTSET_TOKEN": "dummy"}) as url:
        async with httpx2.AsyncClient(trust_env=False) as http:
            assert (await http.post(url, json=START)).status_code == 401
            http.headers["x-hotset-token"] = "dummy"
            async with Client(streamable_http_client(url, http_client=http)) as client:
                assert "def backoff" in await call(client, "loadContext", paths=["retry.py"])


async def test_http_clients_share_memories_only_within_a_scope_that_they_name(project, env):
    async def as_user(name, tool, **arguments):
        headers = {"x-hotset-scope": name, "x-hotset-token": "dummy-token-0123"}
        async with (
            httpx2.AsyncClient(trust_env=False, headers=headers) as http,
            Client(streamable_http_client(url, http_client=http)) as client,
        ):
            return await call(client, tool, **arguments)

    with listening(project, env) as url:
        async with (
            Client(url, mode="legacy") as first,
            Client(url, mode="legacy") as second,
            Client(url) as sessionless,
        ):
            await call(first, "saveMemory", text="The address is Elm Street.")
            await as_user("ana", "saveMemory", text="The address is Oak Street, dummy-token-0123.")

            assert "Elm" in await call(first, "searchMemory", query="address")
            for other in (second, sessionless):
                assert "Street" not in await call(other, "searchMemory", query="address")
                assert "Street" not in await call(other, "getRelevantContext", query="address")
            assert "--shared-memory" in await call(sessionless, "saveMemory", fails=True, text="A")
        assert "Oak Street, [credential]" in await as_user("ana", "searchMemory", query="address")
        assert "Street" not in await as_user("ben", "searchMemory", query="address")


async def test_http_with_shared_memory_has_the_projects_own(project, env, stdio):
    async with stdio() as client:
        await call(client, "saveMemory", text="The address is Elm Street.")
    with listening(project, env, "--shared-memory") as url:
        async with Client(url) as client:
            assert "Elm" in await call(client, "searchMemory", query="address")
