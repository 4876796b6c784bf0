"""The HTTP routes under /runs, by which the page uploads data, starts and stops training, and opens the result."""

import asyncio
import math
import re

from aiohttp import web

from posable.core.errors import PosableError
from posable.core.files import MODEL_NAME
from posable.core.model_file import read_header
from posable.web.app_state import AppState
from posable.web.disk import folder_size
from posable.web.protocol.replies import LibraryRun, Runs, Uploaded
from posable.web.receiving import UPLOAD_LIMITS, receive_file, uploaded_name
from posable.web.routes import json_response
from posable.web.training.job import Job


class TrainingRoutes:
    """Each route that changes a run answers with its new description."""

    def __init__(self, state: AppState) -> None:
        self._state = state
        self._jobs = state.training

    def table(self) -> list[web.RouteDef]:
        """Return the routes, to be added to an application."""
        return [
            web.get("/runs", self._list),
            web.post("/runs", self._create),
            web.get("/runs/{id}", self._describe),
            web.delete("/runs/{id}", self._delete),
            web.put("/runs/{id}/data", self._receive),
            web.post("/runs/{id}/check", self._check),
            web.post("/runs/{id}/start", self._start),
            web.post("/runs/{id}/stop", self._stop),
            web.post("/runs/{id}/model", self._keep_model),
            web.get("/runs/{id}/{sheet:check|samples}", self._sheet),
        ]

    def _job(self, request: web.Request) -> Job:
        return self._jobs.find(request.match_info["id"])

    async def _list(self, _: web.Request) -> web.Response:
        def listing() -> Runs:
            runs = [
                LibraryRun(run=self._jobs.describe(job), time=job.folder.stat().st_mtime, bytes=folder_size(job.folder))
                for job in self._jobs.all()
            ]
            return Runs(runs=sorted(runs, key=lambda each: each.time, reverse=True))

        return json_response(await asyncio.to_thread(listing))

    async def _create(self, request: web.Request) -> web.Response:
        """`size` in the query is the number of bytes in all the files that will be sent."""
        if not re.fullmatch("[0-9]{1,18}", size := request.query.get("size", "")):
            raise PosableError("The page did not say how large the files are. Reload it, and choose them again.")
        self._state.library.folder.prepare()
        return json_response(self._jobs.describe(self._jobs.create(uploaded_name(request, "pictures"), int(size))))

    async def _describe(self, request: web.Request) -> web.Response:
        return json_response(self._jobs.describe(self._job(request)))

    async def _delete(self, request: web.Request) -> web.Response:
        await self._jobs.delete(self._job(request))
        return web.Response(status=204)

    async def _receive(self, request: web.Request) -> web.Response:
        async with self._jobs.receiving(self._job(request), request.query.get("name", "")) as file:
            await receive_file(request, file, file.name, "training file", UPLOAD_LIMITS.data)
        return web.Response(status=204)

    async def _check(self, request: web.Request) -> web.Response:
        fit = request.query.get("fit", "crop")
        if not fit.isalpha():
            raise PosableError("There is no such framing.")
        await self._jobs.check(self._job(request), fit, lambda: request.transport is not None)
        return await self._describe(request)

    async def _start(self, request: web.Request) -> web.Response:
        """`minutes` in the query are added to the run's. Without any, a stopped run goes on to its present end."""
        try:
            minutes = float(request.query.get("minutes", 0))
        except ValueError:
            minutes = math.nan
        if not 0 <= minutes <= 1e6:
            raise PosableError("Give the minutes as a number, up to a million.")
        await self._jobs.start(self._job(request), minutes, mirror=request.query.get("mirror") == "true")
        return await self._describe(request)

    async def _stop(self, request: web.Request) -> web.Response:
        self._jobs.stop(self._job(request))
        return await self._describe(request)

    async def _keep_model(self, request: web.Request) -> web.Response:
        """Copy the run's model, as it is now, to Library, where more training cannot change it."""
        job = self._job(request)
        if not (file := job.run / MODEL_NAME).exists():
            raise PosableError("This run has not saved a model yet.")
        title = f"{job.order().title}, step {read_header(file).card.training[-1].steps}"
        return json_response(Uploaded(id=await self._state.worker.run(self._state.library.models.add, file, title)))

    async def _sheet(self, request: web.Request) -> web.FileResponse:
        job = self._job(request)
        return web.FileResponse(job.sheet if request.match_info["sheet"] == "check" else job.run / "samples.png")
