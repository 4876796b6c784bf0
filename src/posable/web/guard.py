"""Keeping other web sites out of a server that listens on loopback.

A page from anywhere can send requests to 127.0.0.1, and can point its own host name at it.
"""

import re

from aiohttp import web
from aiohttp.typedefs import Handler

# Any port, so that a forwarded one works.
_LOOPBACK_HOST = re.compile(r"(localhost|127\.0\.0\.1|\[::1\])(:[0-9]{1,5})?", re.IGNORECASE)

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}


@web.middleware
async def refuse_strangers(request: web.Request, handler: Handler) -> web.StreamResponse:
    host = request.headers.get("Host", "")
    if not _LOOPBACK_HOST.fullmatch(host):
        raise web.HTTPForbidden(text="The editor answers only at 127.0.0.1 or localhost.")
    own_origin = f"http://{host}".lower()
    if request.headers.get("Origin", own_origin).lower() != own_origin:
        raise web.HTTPForbidden(text="The editor answers only its own page.")
    return await handler(request)


async def add_protective_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
