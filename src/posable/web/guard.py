"""Keeping strangers out.

On loopback they are other web sites: a page from anywhere can send requests to 127.0.0.1, and can point its own host
name at it. Beyond loopback they are anyone without the token.
"""

import hashlib
import hmac
import re

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

# Any port, so that a forwarded one works.
_LOOPBACK_HOST = re.compile(r"(localhost|127\.0\.0\.1|\[::1\])(:[0-9]{1,5})?", re.IGNORECASE)

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


def refusing_strangers(token: str | None) -> Middleware:
    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        host = request.headers.get("Host", "").lower()
        if token is None and not _LOOPBACK_HOST.fullmatch(host):
            raise web.HTTPForbidden(text="The editor answers only at 127.0.0.1 or localhost.")
        if request.headers.get("Origin", f"http://{host}").lower() not in (f"http://{host}", f"https://{host}"):
            raise web.HTTPForbidden(text="The editor answers only its own page.")
        if token is not None:
            _check_token(request, token)
        return await handler(request)

    return guard


def _check_token(request: web.Request, token: str) -> None:
    """It arrives in the address once, and then in a cookie. Ports share cookies, so each token has its own."""
    proof = _digest(token)
    cookie = f"posable-{_digest(proof)[:8]}"
    if hmac.compare_digest(_digest(request.query.get("token", "")), proof):
        onward = web.HTTPSeeOther("./")
        onward.set_cookie(cookie, proof, httponly=True, samesite="Lax")
        raise onward
    if not hmac.compare_digest(_digest(request.cookies.get(cookie, "")), _digest(proof)):
        raise web.HTTPForbidden(text="This editor needs a token. Open the whole address that `posable edit` printed.")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()


async def add_protective_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
