"""The real model behind a real proxy: found by meaning, and never waited for."""

import os
import socket
import subprocess
import sys
import time

import pytest
from huggingface_hub import constants

from hotset.memory import MiniLM
from tests.providers import Agent, Call, Reply, file_text
from tests.providers.process import Proxy

NOTE = "Customers may send a purchase back within thirty days and get their money again."


def asked(proxy, provider, query):
    """The answer to a recall, after the note has left."""
    agent = Agent(proxy.url, "chat", stream=False).say(f"Research this: {time.time()}")
    for n, text in enumerate([f"{NOTE}\n" * 12, *(file_text(n, 1_200) for n in range(4))]):
        agent.recite(Call("fetch", {"page": n}), text)
    provider.queue(Reply(calls=[Call("hotset_recall", {"query": query})]), Reply("Done."))
    agent.send()
    return provider.prompts[-1].of("result")[-1].text


def test_recall_finds_by_meaning_with_memory_off(provider, tmp_path):
    MiniLM()(["It is downloaded."])
    env = {"HF_HUB_CACHE": constants.HF_HUB_CACHE}
    with Proxy(provider.url, tmp_path, budget=4_000, env=env) as proxy:
        while NOTE not in (answer := asked(proxy, provider, "refund policy")):
            assert "so far" in answer


@pytest.mark.parametrize("memory", ["false", "true"])
def test_no_request_waits_for_a_hub_that_does_not_answer(provider, tmp_path, memory):
    with socket.create_server(("127.0.0.1", 0)) as hub:
        env = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.getsockname()[1]}", "HF_HUB_OFFLINE": "0"}
        env |= {"HF_HUB_ETAG_TIMEOUT": "600", "HOTSET_MEMORY": memory}
        with Proxy(provider.url, tmp_path, budget=4_000, env=env) as proxy:
            assert NOTE in asked(proxy, provider, "purchase money")
            hub.settimeout(60)
            download, _ = hub.accept()
            assert NOTE in asked(proxy, provider, "purchase money")

        with download:
            download.settimeout(60)
            while download.recv(4_096):  # It ends with the proxy.
                pass


SERVING = """
import pathlib
from hotset.mcp.memories import Memories
memories = Memories(pathlib.Path())
memories.save("The dog is Rex", None, None)
print(memories.search("dog", 500, None))
"""


def test_mcp_servers_memory_does_not_wait_either(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as hub:
        env = {"HOME": str(tmp_path), "PATH": os.environ["PATH"], "HF_HUB_ETAG_TIMEOUT": "600"}
        env["HF_ENDPOINT"] = f"http://127.0.0.1:{hub.getsockname()[1]}"

        said = subprocess.check_output(
            [sys.executable, "-c", SERVING], env=env, cwd=tmp_path, timeout=60
        )

    assert b"Rex" in said
