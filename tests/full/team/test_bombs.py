"""Bodies that inflate to far more than the limit, sent to a proxy whose memory is capped."""

import gzip
import re
import resource
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from hotset.proxy.bodies import LARGEST_BODY
from tests.providers import Agent, Proxy, request
from tests.providers.process import STACK_FRAME

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

TOKEN = {"x-hotset-token": "open-sesame"}
ROOM = 2 * LARGEST_BODY
AT_ONCE = 4


def memory(proxy, kind):
    status = Path(f"/proc/{proxy.process.pid}/status").read_text()
    return int(re.search(rf"{kind}:\s+(\d+)", status)[1]) * 1024


def deflated(megabytes):
    packer = zlib.compressobj()
    first, again = (
        packer.compress(bytes(2**20)) + packer.flush(zlib.Z_FULL_FLUSH) for _ in range(2)
    )
    return first + again * megabytes


BOMBS = {
    "gzip": lambda: gzip.compress(bytes(16 * 2**20)) * 16,
    "deflate": lambda: deflated(256),
    "zstd": lambda: zstd.compress(bytes(64 * 2**20)) * 64,
}


@pytest.fixture
def proxy(provider, tmp_path):
    with Proxy(provider.url, tmp_path, env={"HOTSET_TOKEN": TOKEN["x-hotset-token"]}) as proxy:
        Agent(proxy.url, "chat", headers=TOKEN).say("Hello.").send()
        cap = memory(proxy, "VmData") + ROOM
        resource.prlimit(proxy.process.pid, resource.RLIMIT_DATA, (cap, cap))
        yield proxy
    assert STACK_FRAME not in proxy.log


def test_bombs_are_refused_within_twice_the_limit_and_the_proxy_goes_on(provider, proxy):
    before = memory(proxy, "VmRSS")
    for encoding, make in BOMBS.items():
        post = (f"{proxy.url}/v1/messages", "POST", make())
        headers = {"content-encoding": encoding}
        with ThreadPoolExecutor() as pool:
            sent = [pool.submit(request, *post, headers | TOKEN) for _ in range(AT_ONCE)]
        for status, replied, body in [each.result() for each in sent]:
            assert (status, replied["connection"]) == (413, "close") and b"128 MB" in body
        status, replied, _ = request(*post, headers)
        assert (status, replied["connection"]) == (401, "close")

    assert memory(proxy, "VmHWM") - before < ROOM
    assert Agent(proxy.url, "chat", headers=TOKEN).say("Still there?").send().text == "ok"
    assert len(provider.requests) == 2
