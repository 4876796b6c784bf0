"""Token authentication and the same-origin check, which keep other accounts, machines and web sites out."""

import hashlib
import hmac
import html
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from posable.core.errors import PosableError

MIN_TOKEN_LENGTH = 16
_WRONG_TOKEN = (
    "The editor is running, but this browser's token is missing or wrong. "
    "Open the whole address that posable printed when it last started."
)
_COOKIE_SECONDS = 365 * 24 * 3600
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


def new_token() -> str:
    """Return a random token of 192 bits."""
    return secrets.token_urlsafe(24)


def check_token(token: str) -> None:
    """Refuse a token that is short enough to be guessed."""
    if len(token) < MIN_TOKEN_LENGTH:
        raise PosableError(
            f"A token has at least {MIN_TOKEN_LENGTH} characters. Leave out --token and POSABLE_TOKEN to get one."
        )


def require_token(token: str) -> Middleware:
    """Return middleware that answers only requests that carry the token and do not come from another origin.

    The token is given in the address. Opening the page exchanges it for a cookie, which later requests carry.
    """
    proof = _digest(token)
    cookie = f"posable-{_digest(proof)[:8]}"  # all ports of a host share their cookies, so each token has its own

    @web.middleware
    async def authenticate(request: web.Request, handler: Handler) -> web.StreamResponse:
        host = request.headers.get("Host", "").lower()
        if request.headers.get("Origin", f"http://{host}").lower() not in (f"http://{host}", f"https://{host}"):
            raise web.HTTPForbidden(text="The editor answers only its own page.")
        has_token = hmac.compare_digest(_digest(request.query.get("token", "")), proof)
        has_cookie = hmac.compare_digest(_digest(request.cookies.get(cookie, "")), _digest(proof))
        if not has_token and not has_cookie:
            raise web.HTTPForbidden(text=_WRONG_TOKEN)
        response = await handler(request)
        if request.path == "/":
            response.set_cookie(cookie, proof, max_age=_COOKIE_SECONDS, httponly=True, samesite="Lax")
        return response

    return authenticate


async def add_security_headers(_: web.Request, response: web.StreamResponse) -> None:
    """Forbid other sites to frame or embed a response, and the browser to store it."""
    response.headers.update(_HEADERS)


@contextmanager
def redirect_page(address: str) -> Iterator[str]:
    """Yield the URL of a private temporary file that sends a browser on to `address`.

    Other accounts can read a browser's command line, so the address, with its token, must not appear there.
    """
    link = html.escape(address)
    with tempfile.TemporaryDirectory(prefix="posable-") as folder:
        page = Path(folder, "open.html")
        page.write_text(
            f'<!doctype html><meta http-equiv="refresh" content="0;url={link}"><a href="{link}">Open posable</a>',
            "utf-8",
        )
        yield page.as_uri()


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()
