"""The HTTP routes for uploads, downloads, small pictures and Library. The page names things by id, never by path."""

import asyncio
import tempfile
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import BaseModel

from posable.animate.copying import read_motion
from posable.core.errors import PosableError
from posable.core.model import Model
from posable.editor import Editor
from posable.importers.latents import holds_latents, read_one_latent
from posable.photo.source import decode_photo
from posable.pose.rigs import read_rig
from posable.web import previews
from posable.web.app_state import AppState
from posable.web.controller import EditorController
from posable.web.protocol.replies import Uploaded
from posable.web.receiving import UPLOAD_LIMITS, receive_file, receive_pictures, uploaded_name
from posable.web.uploads import Upload, UploadedRig


@web.middleware
async def explain_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Turn a PosableError into a 400 response, whose text the page shows to the user."""
    try:
        return await handler(request)
    except PosableError as error:
        raise web.HTTPBadRequest(text=str(error)) from error


class Routes:
    """The handlers of every route but the WebSocket and the page's static files."""

    def __init__(self, state: AppState) -> None:
        self._state = state
        self._unpacking = asyncio.Lock()  # one upload at a time, as each can take gigabytes

    def table(self) -> list[web.RouteDef]:
        """Return the routes, to be added to an application."""
        return [
            web.get("/library", self._list_library),
            web.get("/library/work/{work}", self._work_thumbnail),
            web.delete("/library/work/{work}", self._delete_work),
            web.get("/library/models/{key}", self._model_file),
            web.delete("/library/models/{key}", self._delete_model),
            web.post("/model", self._receive_model),
            web.post("/session", self._receive_session),
            web.post("/tabs/{work}/photo", self._receive_photo),
            web.post("/tabs/{work}/pictures", self._receive_pictures),
            web.post("/tabs/{work}/direction", self._receive_direction),
            web.post("/tabs/{work}/rig", self._receive_rig),
            web.post("/tabs/{work}/motion", self._receive_motion),
            self._preview_route("jobs/{id}", self._newest_frame),
            web.get("/tabs/{work}/downloads/{id}", self._download),
            self._preview_route(
                "seeds/{seed:[0-9]{1,10}}",
                lambda editor, request: previews.seed(editor, int(request.match_info["seed"])),
            ),
            self._preview_route(
                "keyframes/{id}", lambda editor, request: previews.keyframe(editor, request.match_info["id"])
            ),
            self._preview_route(
                "sweep", lambda editor, request: previews.sweep(editor, request.query.get("slider", ""))
            ),
            self._preview_route("original", lambda editor, _: previews.original(editor)),
            self._preview_route("detail/{of:edited|original}/{box:(?:[0-9]{1,6},){3}[0-9]{1,6}}", _detail),
            self._preview_route("fit", lambda editor, _: previews.reconstruction(editor)),
            self._preview_route("mask", lambda editor, _: previews.mask(editor)),
            self._preview_route("subject", lambda editor, _: previews.subject(editor)),
        ]

    async def _list_library(self, _: web.Request) -> web.Response:
        return json_response(await self._state.worker.run_beside(self._state.library.listing))

    async def _work_thumbnail(self, request: web.Request) -> web.FileResponse:
        return web.FileResponse(self._state.library.folder.saved_session(request.match_info["work"]).thumbnail)

    async def _delete_work(self, request: web.Request) -> web.Response:
        work_id = request.match_info["work"]
        if work_id in self._state.open_work:
            raise PosableError("That work is open in a tab. Close it, or open other work there, and try again.")
        await asyncio.to_thread(self._state.library.folder.saved_session(work_id).delete)
        return web.Response(status=204)

    async def _model_file(self, request: web.Request) -> web.FileResponse:
        return web.FileResponse(await asyncio.to_thread(self._state.library.models.copy_of, request.match_info["key"]))

    async def _delete_model(self, request: web.Request) -> web.Response:
        """`needed_by` in the query is the number of pieces of work that the user knows to need the model."""
        key = request.match_info["key"]
        if any(work.about.model == key for work in self._state.open_work.values()):
            raise PosableError("That model is open in a tab. Close it, or open another model there, and try again.")
        confirmed = request.query.get("needed_by", "")
        count = int(confirmed) if confirmed.isdecimal() else 0
        await self._state.worker.run_beside(lambda: self._state.library.delete_model(key, count))
        return web.Response(status=204)

    async def _receive_photo(self, request: web.Request) -> web.Response:
        controller = self._controller(request)
        async with self._upload(request, "photo", UPLOAD_LIMITS.photo) as (path, name):
            photo = await asyncio.to_thread(lambda: decode_photo(path.read_bytes(), name))
        return json_response(Uploaded(id=await self._state.worker.run(controller.add_upload, photo)))

    async def _receive_pictures(self, request: web.Request) -> web.Response:
        controller = self._controller(request)
        pictures = await receive_pictures(request)
        return json_response(Uploaded(id=await self._state.worker.run(controller.add_upload, pictures)))

    async def _receive_direction(self, request: web.Request) -> web.Response:
        return await self._receive_for_model(request, "direction", UPLOAD_LIMITS.sliders, read_one_latent)

    async def _receive_rig(self, request: web.Request) -> web.Response:
        def read(path: Path, model: Model, name: str) -> UploadedRig:
            return UploadedRig(name, read_rig(path, model.generator, name))

        return await self._receive_for_model(request, "rig", UPLOAD_LIMITS.sliders, read)

    async def _receive_motion(self, request: web.Request) -> web.Response:
        return await self._receive_for_model(request, "session", UPLOAD_LIMITS.session, read_motion)

    async def _receive_for_model(
        self, request: web.Request, kind: str, limit: int, read: Callable[[Path, Model, str], Upload]
    ) -> web.Response:
        """Hold what `read` makes of an uploaded file, given the tab's model and the file's name."""
        controller = self._controller(request)
        async with self._upload(request, kind, limit) as (path, name):
            upload = await self._state.worker.run(read, path, controller.editor.model, name)
        return json_response(Uploaded(id=await self._state.worker.run(controller.add_upload, upload)))

    def _newest_frame(self, _: Editor, request: web.Request) -> bytes:
        return previews.newest_frame(self._controller(request).exports.newest_frame(request.match_info["id"]))

    async def _receive_model(self, request: web.Request) -> web.Response:
        """Keep a model. Latents come in files of the same kinds, and go to the tab that the query names as `work`."""
        library = self._state.library
        async with self._upload(request, "model", UPLOAD_LIMITS.model) as (path, name):
            work = self._state.open_work.get(request.query.get("work", ""))
            if work and (name.lower().endswith((".npz", ".npy")) or await asyncio.to_thread(holds_latents, path)):
                latent = await self._state.worker.run(read_one_latent, path, work.controller.editor.model, name)
                key = await self._state.worker.run(work.controller.add_upload, latent)
                return json_response(Uploaded(id=key, is_latent=True))
            library.folder.prepare()
            return json_response(Uploaded(id=await self._state.worker.run(library.models.add, path, name)))

    async def _receive_session(self, request: web.Request) -> web.Response:
        async with self._upload(request, "session", UPLOAD_LIMITS.session) as (path, name):
            return json_response(Uploaded(id=await self._state.add_session(path, name)))

    async def _download(self, request: web.Request) -> web.Response:
        encode = self._controller(request).exports.take(request.match_info["id"])
        if encode is None:
            raise web.HTTPNotFound(text="That file is no longer at hand. Save it again.")
        return web.Response(body=await self._state.worker.run_beside(encode), content_type="application/octet-stream")

    def _preview_route(self, path: str, draw: Callable[[Editor, web.Request], bytes]) -> web.RouteDef:
        """Return the route of one kind of small picture of a tab."""

        async def handler(request: web.Request) -> web.Response:
            editor = self._controller(request).editor
            # A pointer that crosses many sliders asks for each one's preview, and abandons all but the last.
            picture = await self._state.worker.run(lambda: draw(editor, request) if request.transport else b"")
            return web.Response(body=picture, content_type="image/webp")

        return web.get(f"/tabs/{{work}}/{path}", handler)

    def _controller(self, request: web.Request) -> EditorController:
        if (work := self._state.open_work.get(request.match_info["work"])) is None:
            raise web.HTTPNotFound(text="This tab is not connected. Try again in a moment.")
        return work.controller

    @asynccontextmanager
    async def _upload(self, request: web.Request, kind: str, limit: int) -> AsyncIterator[tuple[Path, str]]:
        """Yield a private temporary file with the request's body, and the user's name for it, which is only shown."""
        name = uploaded_name(request, kind)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, kind)
            await receive_file(request, path, name, kind, limit)
            async with self._unpacking:
                yield path, name


def _detail(editor: Editor, request: web.Request) -> bytes:
    box = [*map(int, request.match_info["box"].split(","))]
    return previews.detail(editor, box, is_edited=request.match_info["of"] == "edited")


def json_response(body: BaseModel) -> web.Response:
    return web.json_response(text=body.model_dump_json())
