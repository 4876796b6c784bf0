"""The editor's HTTP server, which serves the page and gives each browser tab a WebSocket."""

import asyncio
import ipaddress
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from urllib.parse import urlencode

from aiohttp import WSCloseCode, web

from posable.core.errors import PosableError
from posable.web.app_state import AppState
from posable.web.auth import add_security_headers, require_token
from posable.web.client_connection import ClientConnection
from posable.web.protocol import commands
from posable.web.routes import Routes, explain_errors
from posable.web.training.routes import TrainingRoutes

DEFAULT_PORT = 7673
MAX_TABS = 32
_STATIC = Path(__file__).with_name("static")
# Named here because the system's table may be wrong, and a browser refuses a mistyped module.
_CONTENT_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


class EditorServer:
    """Serves the page's static files, the routes of `Routes`, and a `ClientConnection` for each tab."""

    def __init__(self, state: AppState) -> None:
        self._state = state
        self._sockets: set[web.WebSocketResponse] = set()
        self._files = {file.name: file for file in _STATIC.iterdir() if file.suffix in _CONTENT_TYPES}

    @asynccontextmanager
    async def listening(self, host: str, port: int | None, token: str) -> AsyncIterator[str]:
        """Serve until the context ends, and yield the page's address with its token.

        With no port, it takes the default one, or any free one if that is busy.
        """
        with _bind(host, port) as listener:
            async with self._state.running(), self._state.training.running():
                app = web.Application(middlewares=[require_token(token), explain_errors])
                app.on_response_prepare.append(add_security_headers)
                app.add_routes([web.get("/socket", self._socket), web.post("/access", _confirm_access)])
                app.add_routes([*Routes(self._state).table(), *TrainingRoutes(self._state).table()])
                app.add_routes([web.get("/", self._file), web.get("/{name}", self._file)])
                runner = web.AppRunner(app, access_log=None, auto_decompress=False)
                await runner.setup()
                await web.SockSite(runner, listener).start()
                try:
                    yield f"{_origin_of(listener)}/?{urlencode({'token': token})}"
                finally:
                    for site in list(runner.sites):  # or the pages would connect again at once
                        await site.stop()
                    await asyncio.gather(*(each.close(code=WSCloseCode.GOING_AWAY) for each in self._sockets))
                    await runner.cleanup()

    async def _file(self, request: web.Request) -> web.Response:
        file = self._files.get(request.match_info.get("name", "index.html"))
        if file is None:
            raise web.HTTPNotFound
        return web.Response(body=file.read_bytes(), content_type=_CONTENT_TYPES[file.suffix], charset="utf-8")

    async def _socket(self, request: web.Request) -> web.WebSocketResponse:
        websocket = web.WebSocketResponse(max_msg_size=commands.MAX_BYTES, compress=False, heartbeat=30)
        await websocket.prepare(request)
        if len(self._sockets) >= MAX_TABS:
            reason = f"{MAX_TABS} tabs are open already. Close one."
            await websocket.close(code=WSCloseCode.TRY_AGAIN_LATER, message=reason.encode())
            return websocket
        self._sockets.add(websocket)
        try:
            query = request.query
            connection = ClientConnection(self._state, websocket)
            await connection.serve(query.get("work"), query.get("model"), is_new="new" in query)
        finally:
            self._sockets.discard(websocket)
        return websocket


async def _confirm_access(_: web.Request) -> web.Response:
    """Answer a page that asks whether it is let in. A browser does not tell it why a WebSocket was refused."""
    return web.Response(status=204)


def _origin_of(listener: socket.socket) -> str:
    address, port = listener.getsockname()[:2]
    host = socket.gethostname() if ipaddress.ip_address(address).is_unspecified else address
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _bind(host: str, port: int | None) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, DEFAULT_PORT if port is None else port), family=family)
    except OSError as error:
        if port is None:
            return _bind(host, 0)
        cause = (error.strerror or "").partition(" (while")[0]
        raise PosableError(
            f"Cannot listen on {host}, port {port}: {cause}. Choose another --port or --host."
        ) from error
