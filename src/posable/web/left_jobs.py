"""The jobs that tabs have left unfinished, by reloading, opening other work or closing."""

from pathlib import Path

from posable.web.exports import Exports, UnfinishedExports
from posable.web.slider_jobs import SliderJob, SliderJobs

MAX_WORKS = 16  # an animation holds its frames, so only the latest can wait


class LeftJobs:
    """Holds jobs by the id of their work, paused, until a tab resumes them. Only the worker thread may use it."""

    def __init__(self, work_folder: Path) -> None:
        """`work_folder` keeps a slider that is finished in work on another model."""
        self.work_folder = work_folder
        self._by_work: dict[str, tuple[UnfinishedExports, dict[str, SliderJob]]] = {}

    def leave(self, work_id: str, exports: Exports, sliders: SliderJobs) -> None:
        if any(unfinished := exports.unfinished()) or sliders.is_busy:
            self._by_work[work_id] = unfinished, sliders.unfinished()
        if len(self._by_work) > MAX_WORKS:
            del self._by_work[next(iter(self._by_work))]

    def resume(self, work_id: str, exports: Exports, sliders: SliderJobs) -> None:
        if left := self._by_work.pop(work_id, None):
            exports.resume(left[0])
            sliders.resume(left[1])
