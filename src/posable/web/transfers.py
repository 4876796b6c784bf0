"""What goes by plain HTTP: uploads, downloads and small pictures. The page names things by id, never by path."""

import asyncio
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler

from posable.core.errors import PosableError
from posable.edit.editor import Editor
from posable.edit.photo.source import decode_photo
from posable.edit.session.files import read_session
from posable.web.previews import PREVIEWS, thumbnail
from posable.web.store import About
from posable.web.studio import Studio
from posable.web.tab import Tab

LIMITS = {"photo": 128 << 20, "session": 512 << 20, "model": 2048 << 20}  # bytes
_MAX_NAME = 120


@web.middleware
async def explaining(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except PosableError as error:
        raise web.HTTPBadRequest(text=str(error)) from error


class Transfers:
    def __init__(self, studio: Studio) -> None:
        self._studio = studio
        self._unpacking = asyncio.Lock()  # one upload at a time, as each can take gigabytes

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/library", self._library),
            web.get("/library/{work}", self._thumbnail),
            web.delete("/library/{work}", self._forget),
            web.post("/model", self._receive_model),
            web.post("/session", self._receive_session),
            web.post("/tabs/{work}/photo", self._receive_photo),
            web.get("/tabs/{work}/download", self._download),
            web.get("/tabs/{work}/{preview}", self._preview),
        ]

    async def _library(self, _: web.Request) -> web.Response:
        shelf, store = self._studio.shelf, self._studio.store
        return web.json_response(await asyncio.to_thread(lambda: {"models": shelf.titles(), "recent": store.recent()}))

    async def _thumbnail(self, request: web.Request) -> web.FileResponse:
        return web.FileResponse(self._studio.store.thumbnail(request.match_info["work"]))

    async def _forget(self, request: web.Request) -> web.Response:
        await asyncio.to_thread(self._studio.store.forget, request.match_info["work"])
        return web.json_response({})

    async def _receive_photo(self, request: web.Request) -> web.Response:
        tab = self._tab(request)
        async with self._upload(request, "photo") as (path, name):
            tab.uploaded = await asyncio.to_thread(lambda: decode_photo(path.read_bytes(), name))
        return web.json_response({})

    async def _receive_model(self, request: web.Request) -> web.Response:
        async with self._upload(request, "model") as (path, name):
            return web.json_response({"model": await self._studio.compute(self._studio.shelf.add, path, name)})

    async def _receive_session(self, request: web.Request) -> web.Response:
        """It becomes new work, so that what the tab held stays among the recent."""
        studio, key = self._studio, request.query.get("model", "")

        def adopt(path: Path, name: str) -> str:
            title, model = studio.shelf.take(key)
            editor, work = Editor.resume(model, read_session(path, model, name)), studio.store.claim(None)
            try:
                work.keep(editor.session, model, About(model=key, title=title), thumbnail(editor.preview))
            finally:
                work.close()
            return work.id

        async with self._upload(request, "session") as (path, name):
            return web.json_response({"work": await studio.compute(adopt, path, name)})

    async def _download(self, request: web.Request) -> web.Response:
        tab = self._tab(request)
        download, tab.download = tab.download, None
        if download is None:
            raise web.HTTPNotFound
        return web.Response(body=await asyncio.to_thread(download.content), content_type="application/octet-stream")

    async def _preview(self, request: web.Request) -> web.Response:
        tab, draw = self._tab(request), PREVIEWS.get(request.match_info["preview"])
        if draw is None:
            raise web.HTTPNotFound

        def unless_abandoned() -> bytes:
            # A pointer that crosses many sliders asks for each, and wants only the last.
            return draw(tab.editor, request.query.get("of", "")) if request.transport else b""

        try:
            return web.Response(body=await self._studio.compute(unless_abandoned), content_type="image/webp")
        except ValueError as error:
            raise web.HTTPBadRequest(text="That is not a whole number.") from error

    def _tab(self, request: web.Request) -> Tab:
        if (tab := self._studio.tabs.get(request.match_info["work"])) is None:
            raise web.HTTPNotFound(text="This tab is not connected. Try again in a moment.")
        return tab

    @asynccontextmanager
    async def _upload(self, request: web.Request, kind: str) -> AsyncIterator[tuple[Path, str]]:
        """A temporary file, and the name that the user knows it by, which is only ever shown."""
        name, limit = request.query.get("name", kind)[-_MAX_NAME:], LIMITS[kind]
        if request.content_length is None or request.content_length > limit:
            text = f"{name} is too large: the limit for a {kind} is {limit >> 20} MB."
            raise web.HTTPRequestEntityTooLarge(limit, request.content_length or 0, text=text)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, kind)
            try:
                with path.open("wb") as file:
                    async for chunk in request.content.iter_any():
                        file.write(chunk)
            except OSError as error:
                raise PosableError(f"Cannot receive {name}: {error.strerror or error}.") from error
            async with self._unpacking:
                yield path, name
