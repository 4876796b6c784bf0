"""The editor's server: the page, and one WebSocket with its own state for each tab."""

import asyncio
import socket
from collections import deque
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import TypeVar

from aiohttp import WSCloseCode, WSMsgType, web
from pydantic import ValidationError

from posable.core.errors import PosableError, first_problem
from posable.edit.editor import Editor
from posable.edit.sliders import slider_bank
from posable.edit.space import drag_space
from posable.web import messages
from posable.web.guard import add_protective_headers, refuse_strangers
from posable.web.tab import Tab

DEFAULT_PORT = 7673
MAX_TABS = 32
_MAX_WAITING = 256
_STATIC = Path(__file__).with_name("static")
# Named here because the system's table may be wrong, and a browser refuses a mistyped module.
_CONTENT_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}

Result = TypeVar("Result")


class Inbox:
    """Messages that wait for the model. The newest pointer event replaces one that is still waiting."""

    def __init__(self) -> None:
        self.waiting: deque[messages.Message] = deque()
        self.received = 0
        self.filled = asyncio.Event()

    def put(self, message: messages.Message) -> None:
        if self.waiting and messages.supersedes(message, self.waiting[-1]):
            self.waiting.pop()
        self.waiting.append(message)
        self.received += 1
        self.filled.set()

    def take(self) -> messages.Message | None:
        message = self.waiting.popleft() if self.waiting else None
        if not self.waiting:
            self.filled.clear()
        return message


class EditorServer:
    def __init__(self, new_editor: Callable[[], Editor], title: str) -> None:
        self._new_editor, self._title = new_editor, title
        self._generator = new_editor().model.generator  # a wrong seed or class is refused before anything listens
        self._sockets: set[web.WebSocketResponse] = set()
        # One thread: tabs take turns a frame at a time, and torch uses every core for each.
        self._worker = ThreadPoolExecutor(1)
        self._files = {file.name: file for file in _STATIC.iterdir() if file.suffix in _CONTENT_TYPES}

    @asynccontextmanager
    async def listening(self, port: int | None) -> AsyncIterator[str]:
        """Serve on loopback, and yield the address. With no port given: the default, or any free one."""
        app = web.Application(middlewares=[refuse_strangers])
        app.on_response_prepare.append(add_protective_headers)
        app.add_routes([web.get("/", self._file), web.get("/socket", self._socket), web.get("/{name}", self._file)])
        with _bind(port) as listener, self._worker:
            for measurement in (slider_bank, drag_space):  # now, rather than during the first gesture
                await self._compute(measurement, self._generator)
            runner = web.AppRunner(app, access_log=None)
            await runner.setup()
            await web.SockSite(runner, listener).start()
            try:
                yield f"http://127.0.0.1:{listener.getsockname()[1]}/"
            finally:
                await asyncio.gather(*(tab.close(code=WSCloseCode.GOING_AWAY) for tab in self._sockets))
                await runner.cleanup()

    async def _file(self, request: web.Request) -> web.Response:
        file = self._files.get(request.match_info.get("name", "index.html"))
        if file is None:
            raise web.HTTPNotFound
        return web.Response(body=file.read_bytes(), content_type=_CONTENT_TYPES[file.suffix], charset="utf-8")

    async def _socket(self, request: web.Request) -> web.WebSocketResponse:
        connection = web.WebSocketResponse(max_msg_size=messages.MAX_BYTES, compress=False)
        await connection.prepare(request)
        if len(self._sockets) >= MAX_TABS:
            reason = f"{MAX_TABS} tabs are open already. Close one, then reload this."
            await connection.close(code=WSCloseCode.TRY_AGAIN_LATER, message=reason.encode())
            return connection
        self._sockets.add(connection)
        inbox = Inbox()
        try:
            async with asyncio.TaskGroup() as tasks:
                answering = tasks.create_task(self._answer(connection, inbox))
                await self._listen(connection, inbox)
                answering.cancel()
        finally:
            self._sockets.discard(connection)
        return connection

    async def _listen(self, connection: web.WebSocketResponse, inbox: Inbox) -> None:
        async for received in connection:
            if received.type not in (WSMsgType.TEXT, WSMsgType.BINARY):
                return
            try:
                inbox.put(messages.parse(received.data))
            except ValidationError as error:
                await connection.send_json({"type": "error", "message": f"Not understood: {first_problem(error)}"})
            if len(inbox.waiting) > _MAX_WAITING:
                await connection.close(code=WSCloseCode.POLICY_VIOLATION, message=b"Too many commands were waiting.")

    async def _answer(self, connection: web.WebSocketResponse, inbox: Inbox) -> None:
        """Each reply says in `handled` how many of the page's messages it covers; 0 while some still wait."""
        tab = await self._compute(lambda: Tab(self._new_editor()))
        with suppress(ConnectionError):  # the tab was closed
            await connection.send_json(tab.greeting(self._title))
            while True:
                message = inbox.take()
                handled = 0 if inbox.waiting else inbox.received
                reply = await self._compute(tab.handle, message)
                await connection.send_json({**reply, "handled": handled})
                if not tab.is_solving:
                    await inbox.filled.wait()

    async def _compute(self, work: Callable[..., Result], *arguments: object) -> Result:
        return await asyncio.get_running_loop().run_in_executor(self._worker, work, *arguments)


def _bind(port: int | None) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", DEFAULT_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return _bind(0)
        raise PosableError(f"Cannot listen on port {port}: it is in use or reserved. Choose another --port.") from error
