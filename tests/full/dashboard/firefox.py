"""Debian's Firefox, which Playwright cannot drive, over WebDriver BiDi."""

import asyncio
import json
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from itertools import count

from aiohttp import ClientSession, WSServerHandshakeError

from tests.providers import PATIENCE, free_port
from tests.providers.process import wait_until_listening

# With no name lookups it reaches nothing but loopback.
OFFLINE = {
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "datareporting.policy.dataSubmissionEnabled": False,
    "toolkit.telemetry.enabled": False,
}


@contextmanager
def firefox(home, link):
    """Opens the link, and gives a function from a script to its value."""
    program, port, profile = shutil.which("firefox-esr"), free_port(), home / "firefox"
    assert program, "Install Firefox: apt-get install firefox-esr"
    profile.mkdir()
    lines = (f"user_pref({json.dumps(k)}, {json.dumps(v)});\n" for k, v in OFFLINE.items())
    (profile / "user.js").write_text("".join(lines))
    command = [program, "--headless", "--profile", profile, "--remote-debugging-port", str(port)]
    with subprocess.Popen(command, env={"HOME": str(home)}, stderr=subprocess.DEVNULL) as process:
        try:
            assert wait_until_listening(process, port)
            with _connected(port) as ask:
                ask("session.new", capabilities={})
                tab = ask("browsingContext.create", type="tab")["context"]
                ask("browsingContext.navigate", context=tab, url=link, wait="complete")

                def evaluate(script):
                    target = {"context": tab}
                    done = ask(
                        "script.evaluate", expression=script, target=target, awaitPromise=True
                    )
                    assert done["type"] == "success", done
                    return done["result"].get("value")

                yield evaluate
        finally:
            process.terminate()


@contextmanager
def _connected(port):
    """On a thread of its own, since Playwright may have an event loop running on this one."""
    loop, ids = asyncio.new_event_loop(), count(1)

    async def connect():
        http = ClientSession()
        for _ in range(PATIENCE * 10):
            # It listens a little before it serves this path.
            with suppress(WSServerHandshakeError):
                return http, await http.ws_connect(f"ws://127.0.0.1:{port}/session")
            await asyncio.sleep(0.1)
        raise TimeoutError("Firefox never took the connection")

    async def ask(method, params):
        await socket.send_json({"id": next(ids), "method": method, "params": params})
        answer = await socket.receive_json(timeout=PATIENCE)
        assert answer["type"] == "success", answer
        return answer["result"]

    with ThreadPoolExecutor(1) as thread, closing(loop):

        def run(work):
            return thread.submit(loop.run_until_complete, work).result()

        http, socket = run(connect())
        try:
            yield lambda method, **params: run(ask(method, params))
        finally:
            run(http.close())
