"""One tab's WebSocket, from opening its work to keeping it for the last time."""

import asyncio
import secrets
from collections import deque
from contextlib import suppress
from functools import partial

from aiohttp import WSCloseCode, WSMsgType, web
from PIL import Image
from pydantic import ValidationError

from posable.core.errors import PosableError, first_problem
from posable.edit.editor import Editor
from posable.edit.session.session import Session
from posable.web import messages
from posable.web.previews import thumbnail
from posable.web.store import About, Work
from posable.web.studio import Studio
from posable.web.tab import Tab
from posable.web.transfers import LIMITS

_MAX_WAITING = 256
_QUIET_SECONDS = 0.2  # before a change is kept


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


class Conversation:
    def __init__(self, studio: Studio, connection: web.WebSocketResponse) -> None:
        self._studio, self._connection = studio, connection
        self._inbox, self._changed, self._is_over = Inbox(), asyncio.Event(), False
        self._problems: list[str] = []  # from opening
        self._work: Work | None = None
        self._kept: Session | None = None

    async def hold(self, wanted: str | None, model: str | None) -> None:
        """`wanted` is the id of work to go on with. Without it, new work begins on this model or on the first."""
        await self._claim(wanted)
        try:
            editor, about, is_copy = await self._open(wanted, model)
            self._kept = None if is_copy else editor.session.snapshot()
            await self._serve(editor, about, self._work.id if self._work else secrets.token_hex(16))
        finally:
            if self._work:
                self._work.close()
                self._studio.leaving.pop(self._work.id, asyncio.Event()).set()

    async def _claim(self, wanted: str | None) -> None:
        studio = self._studio
        try:
            self._work = await asyncio.to_thread(studio.store.claim, wanted)
            if self._work.id != wanted and (left := studio.leaving.get(wanted or "")):
                self._work.close()
                self._work = None
                await left.wait()
                self._work = await asyncio.to_thread(studio.store.claim, wanted)
        except PosableError as error:
            self._problems.append(str(error))

    async def _serve(self, editor: Editor, about: About, address: str) -> None:
        studio = self._studio
        studio.tabs[address] = tab = Tab(editor, partial(studio.store.entitle, editor.model))
        try:
            async with asyncio.TaskGroup() as tasks:
                introduction = {"work": address, "problems": self._problems, "limits": LIMITS} | about.model_dump()
                await self._send(await studio.compute(tab.greeting) | introduction)
                tasks.create_task(self._answer(tab))
                tasks.create_task(self._keep_changes(editor, about))
                await self._listen()
                if self._work:
                    studio.leaving[address] = asyncio.Event()
                self._is_over = True
                self._inbox.filled.set()
                self._changed.set()
            await studio.compute(editor.commit)
            await self._keep(editor, about)
        finally:
            del studio.tabs[address]

    async def _open(self, wanted: str | None, key: str | None) -> tuple[Editor, About, bool]:
        """Also says whether it is a copy of work that another tab has."""
        studio = self._studio
        about = studio.store.about(wanted) if wanted else None
        try:
            key = about.model if about else key or studio.shelf.first
            title, model = await studio.compute(studio.shelf.take, key)
            if wanted and about:
                editor = await studio.compute(lambda: Editor.resume(model, studio.store.read(wanted, model)))
            else:
                editor = await studio.compute(studio.new_editor, key)
        except PosableError as error:
            self._problems.append(str(error))
            if self._work and self._work.id == wanted:  # it stays as it is, for when it can be opened
                self._work.close()
                self._work = None
                await self._claim(None)
            return await self._open(None, None)
        await studio.compute(studio.warm_up, editor)
        return editor, About(model=key, title=title), bool(about and self._work and self._work.id != wanted)

    async def _listen(self) -> None:
        async for received in self._connection:
            if received.type not in (WSMsgType.TEXT, WSMsgType.BINARY):
                return
            try:
                self._inbox.put(messages.parse(received.data))
            except ValidationError as error:
                self._inbox.received += 1
                await self._tell(f"Not understood: {first_problem(error)}")
            if len(self._inbox.waiting) > _MAX_WAITING:
                self._inbox.waiting.clear()
                await self._connection.close(
                    code=WSCloseCode.POLICY_VIOLATION, message=b"Too many commands were waiting."
                )

    async def _answer(self, tab: Tab) -> None:
        """Each reply says in `handled` how many of the page's messages it covers; 0 while some still wait.

        What has arrived is carried out even if the tab is gone by then.
        """
        inbox = self._inbox
        while inbox.waiting or not self._is_over:
            message = inbox.take()
            handled = 0 if inbox.waiting else inbox.received
            await self._send(await self._studio.compute(tab.handle, message) | {"handled": handled})
            if not tab.is_solving and not self._is_over:
                self._changed.set()
                await inbox.filled.wait()

    async def _keep_changes(self, editor: Editor, about: About) -> None:
        while await self._changed.wait() and not self._is_over:
            await asyncio.sleep(_QUIET_SECONDS)
            if not self._is_over:
                self._changed.clear()
                await self._keep(editor, about, drafts=False)

    async def _keep(self, editor: Editor, about: About, *, drafts: bool = True) -> None:
        def capture() -> tuple[Session, Image.Image] | None:
            history, session = editor.session.history, editor.session.snapshot()
            if (not drafts and history.current is not history.committed) or session.is_same(self._kept):
                return None
            return session, thumbnail(editor.preview)

        if self._work and (captured := await self._studio.compute(capture)):
            try:
                await asyncio.to_thread(self._work.keep, captured[0], editor.model, about, captured[1])
                self._kept = captured[0]
                await asyncio.to_thread(self._studio.store.prune)
            except PosableError as error:
                await self._tell(f"Your work is not being kept. {error}")

    async def _tell(self, problem: str) -> None:
        await self._send({"type": "error", "message": problem})

    async def _send(self, reply: dict[str, object]) -> None:
        with suppress(ConnectionError):  # the tab was closed
            await self._connection.send_json(reply)
