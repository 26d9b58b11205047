"""The least that a proxy on aiohttp can do, which tells HTTP's share of the delay from hotset's."""

import aiohttp
import cyclopts
import uvloop
from aiohttp import web
from yarl import URL

from hotset.proxy.bodies import LARGEST_BODY
from hotset.proxy.upstream import passed_on


async def application(upstream: str) -> web.Application:
    session = aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar())

    async def forward(request: web.Request) -> web.Response:
        url, headers = URL(upstream + request.raw_path, encoded=True), passed_on(request.headers)
        async with session.post(url, data=await request.content.read(), headers=headers) as reply:
            return web.Response(body=await reply.read(), headers=passed_on(reply.headers))

    app = web.Application(client_max_size=LARGEST_BODY)
    app.router.add_post("/{path:.*}", forward)
    return app


def main(*, upstream: str, host: str, port: int) -> None:
    loop = uvloop.new_event_loop()
    web.run_app(application(upstream), host=host, port=port, access_log=None, loop=loop)


if __name__ == "__main__":
    cyclopts.run(main)
