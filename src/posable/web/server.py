"""The editor's server: the page, and one WebSocket with its own state for each tab."""

import asyncio
import ipaddress
import secrets
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from urllib.parse import urlencode

from aiohttp import WSCloseCode, web

from posable.core.errors import PosableError
from posable.web import messages
from posable.web.conversation import Conversation
from posable.web.guard import add_protective_headers, refusing_strangers
from posable.web.studio import Studio
from posable.web.transfers import Transfers, explaining

DEFAULT_PORT = 7673
MAX_TABS = 32
_LEAST_TOKEN = 16
_STATIC = Path(__file__).with_name("static")
# Named here because the system's table may be wrong, and a browser refuses a mistyped module.
_CONTENT_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


class EditorServer:
    def __init__(self, studio: Studio) -> None:
        self._studio = studio
        self._sockets: set[web.WebSocketResponse] = set()
        self._files = {file.name: file for file in _STATIC.iterdir() if file.suffix in _CONTENT_TYPES}

    @asynccontextmanager
    async def listening(self, host: str, port: int | None, token: str | None) -> AsyncIterator[str]:
        """Serve, and yield the address. With no port given: the default, or any free one."""
        if token is not None and len(token) < _LEAST_TOKEN:
            raise PosableError(f"A token has at least {_LEAST_TOKEN} characters. Leave out --token to get one.")
        studio = self._studio
        editor = studio.new_editor(studio.shelf.first)  # a wrong seed or class is refused before anything listens
        with _bind(host, port) as listener, studio.worker:
            bound, port = listener.getsockname()[:2]
            if bound not in ("127.0.0.1", "::1"):
                token = token or secrets.token_urlsafe(24)
            await studio.compute(studio.warm_up, editor)
            app = web.Application(middlewares=[refusing_strangers(token), explaining])
            app.on_response_prepare.append(add_protective_headers)
            app.add_routes([web.get("/socket", self._socket), *Transfers(studio).routes()])
            app.add_routes([web.get("/", self._file), web.get("/{name}", self._file)])
            runner = web.AppRunner(app, access_log=None, auto_decompress=False)
            await runner.setup()
            await web.SockSite(runner, listener).start()
            name = socket.gethostname() if ipaddress.ip_address(bound).is_unspecified else bound
            try:
                query = f"?{urlencode({'token': token})}" if token else ""
                yield f"http://{f'[{name}]' if ':' in name else name}:{port}/{query}"
            finally:
                for site in list(runner.sites):  # or the pages would connect again at once
                    await site.stop()
                await asyncio.gather(*(tab.close(code=WSCloseCode.GOING_AWAY) for tab in self._sockets))
                await runner.cleanup()

    async def _file(self, request: web.Request) -> web.Response:
        file = self._files.get(request.match_info.get("name", "index.html"))
        if file is None:
            raise web.HTTPNotFound
        return web.Response(body=file.read_bytes(), content_type=_CONTENT_TYPES[file.suffix], charset="utf-8")

    async def _socket(self, request: web.Request) -> web.WebSocketResponse:
        connection = web.WebSocketResponse(max_msg_size=messages.MAX_BYTES, compress=False, heartbeat=30)
        await connection.prepare(request)
        if len(self._sockets) >= MAX_TABS:
            reason = f"{MAX_TABS} tabs are open already. Close one."
            await connection.close(code=WSCloseCode.TRY_AGAIN_LATER, message=reason.encode())
            return connection
        self._sockets.add(connection)
        try:
            await Conversation(self._studio, connection).hold(request.query.get("work"), request.query.get("model"))
        finally:
            self._sockets.discard(connection)
        return connection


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
