"""One browser tab's WebSocket: commands come in, and pictures and frames go out."""

import asyncio
import threading
from collections import deque
from contextlib import suppress
from dataclasses import replace
from importlib.util import find_spec

from aiohttp import WSCloseCode, WSMsgType, web
from pydantic import ValidationError

from posable.core.card import MAX_TITLE
from posable.core.errors import PosableError, first_problem
from posable.core.transformer import KEY_ZOOM_RATE
from posable.edit.points import MAX_ZOOM
from posable.web.app_state import AppState
from posable.web.controller import Update
from posable.web.frames import angle_ranges, slider_info
from posable.web.open_work import OpenWork
from posable.web.protocol import commands, replies
from posable.web.receiving import UPLOAD_LIMITS

_MAX_WAITING = 256
_MAX_REASON = 123  # bytes, in a WebSocket's closing message


class Inbox:
    """Queues the commands that wait for the model. A pointer event replaces an older one, so lag does not build up.

    A message that could not be parsed waits its turn as an error, so that every message is answered in order.
    """

    def __init__(self) -> None:
        self.waiting: deque[tuple[int, commands.Command | PosableError]] = deque()
        self.filled = asyncio.Event()
        self.taken = 0  # the number of the last command that was taken, counting from 1
        self._received = 0
        self._lock = threading.Lock()  # `newest` runs on the worker thread

    def put(self, command: commands.Command | PosableError) -> None:
        with self._lock:
            if self.waiting and commands.supersedes(command, self.waiting[-1][1]):
                self.waiting.pop()
            self._received += 1
            self.waiting.append((self._received, command))
        self.filled.set()

    def take(self) -> commands.Command | PosableError | None:
        command = None
        if self.waiting:
            self.taken, command = self.waiting.popleft()
        return command

    def newest(self, taken: commands.Command | PosableError | None) -> commands.Command | PosableError | None:
        """Return a command that was taken, or the one that has replaced it while it waited for the model."""
        with self._lock:
            return self.take() if self.waiting and commands.supersedes(self.waiting[0][1], taken) else taken


class ClientConnection:
    """Connects a tab's WebSocket to a piece of open work, for as long as the socket stays open."""

    def __init__(self, state: AppState, websocket: web.WebSocketResponse) -> None:
        self._state = state
        self._websocket = websocket
        self._inbox = Inbox()

    async def serve(self, work_id: str | None, model_key: str | None, *, is_new: bool) -> None:
        """Open the work that the tab asks for, and answer its commands. See `AppState.open` for the arguments."""
        listening = asyncio.create_task(self._listen())  # at once, as it also answers the heartbeat

        async def show_progress(fraction: float) -> None:
            if listening.done():
                raise ConnectionResetError
            await self._send(replies.Preparing(progress=fraction))

        try:
            with suppress(ConnectionResetError):  # the tab went before its model was ready
                work, problems = await self._state.open(work_id, model_key, show_progress, is_new=is_new)
                await self._attend(work, problems, listening)
        except* PosableError as errors:  # there is not even the memory to draw the picture
            reason = str(errors.exceptions[0]).encode()[:_MAX_REASON].decode(errors="ignore").encode()
            await self._websocket.close(code=WSCloseCode.TRY_AGAIN_LATER, message=reason)
        finally:
            listening.cancel()

    async def _attend(self, work: OpenWork, problems: list[str], listening: asyncio.Task[None]) -> None:
        try:
            await self._send(await self._state.worker.run(_hello, work, problems))
            work.on_status = self._send
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._answer(work))
                await listening
                work.socket_closed.set()
                self._inbox.filled.set()
        finally:
            await work.detach()

    async def _listen(self) -> None:
        async for received in self._websocket:
            if received.type not in (WSMsgType.TEXT, WSMsgType.BINARY):
                return
            try:
                self._inbox.put(commands.parse(received.data))
            except ValidationError as error:
                self._inbox.put(PosableError(f"Not understood: {first_problem(error)}"))
            if len(self._inbox.waiting) > _MAX_WAITING:
                reason = b"Too many commands were waiting."
                await self._websocket.close(code=WSCloseCode.POLICY_VIOLATION, message=reason)

    async def _answer(self, work: OpenWork) -> None:
        """Send a frame for each command and each step of a drag or job.

        Commands that have arrived are carried out even if the tab has gone by then.
        """
        inbox = self._inbox

        def handle(command: commands.Command | PosableError | None) -> Update:
            return work.controller.handle(inbox.newest(command))

        while True:
            command = inbox.take()
            if isinstance(command, commands.ResumeJobs):
                await self._state.wait_until_left(command.work)
            picture, frame = await self._state.worker.run(handle, command)
            frame.handled = inbox.taken
            work.mark_changed(inbox.taken)
            await self._send(*([picture, frame] if picture else [frame]))
            if not (frame.busy or inbox.waiting or work.socket_closed.is_set()):
                inbox.filled.clear()
                await inbox.filled.wait()
            if work.socket_closed.is_set() and not inbox.waiting:
                return

    async def _send(self, *messages: replies.Reply | bytes) -> None:
        with suppress(ConnectionError):  # the tab was closed
            for message in messages:
                if isinstance(message, bytes):
                    await self._websocket.send_bytes(message)
                else:
                    await self._websocket.send_str(message.model_dump_json())


def _hello(work: OpenWork, problems: list[str]) -> replies.Hello:
    editor = work.controller.editor
    model = editor.model
    own = replace(editor.session, added_sliders=())
    return replies.Hello(
        work=work.id,
        model=replies.ModelInfo(
            key=work.about.model,
            title=work.about.title,
            size=model.size,
            classes=model.classes,
            credit=model.card.credit,
            license=model.card.license,
            assumptions=list(model.card.origin.assumptions if model.card.origin else ()),
            has_transformer=model.transformer is not None,
            angle_ranges=angle_ranges(model.generator),
            sliders=[slider_info(own, each) for each in own.sliders],
        ),
        problems=problems,
        limits=UPLOAD_LIMITS,
        has_mp4=find_spec("av") is not None,
        key_zoom_rate=KEY_ZOOM_RATE,
        max_zoom=MAX_ZOOM,
        max_title=MAX_TITLE,
    )
