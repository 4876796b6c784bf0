"""The sliders that a tab is making."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from torch import Tensor

from posable.core.errors import PosableError
from posable.core.generator import Generator
from posable.core.identity import identity_of
from posable.core.ids import new_id
from posable.edit.examples import SliderProgress, fit_slider
from posable.edit.new_sliders import add_made_slider, direction_slider, rig_sliders, step_slider
from posable.edit.session.kept_sliders import KeptSliders
from posable.edit.session.session import Session
from posable.web.protocol import replies
from posable.web.uploads import UploadedPictures, UploadedRig

MAX_PENDING = 4


@dataclass
class SliderJob:
    title: str
    generator: Generator
    steps: Iterator[SliderProgress]
    progress: float = 0.0


class SliderJobs:
    """Makes sliders one after another, a small piece at a time, so that the user can edit meanwhile."""

    def __init__(self, session: Session, work_folder: Path) -> None:
        self._session = session
        self._work_folder = work_folder
        self._jobs: dict[str, SliderJob] = {}  # by id, the oldest first

    @property
    def is_busy(self) -> bool:
        """Whether `step` has work to do."""
        return bool(self._jobs)

    def start(self, title: str, low: UploadedPictures, high: UploadedPictures) -> None:
        """Queue a slider that leads from the first set of pictures to the second."""
        title = self._session.unused_title(title)

        def steps() -> Iterator[SliderProgress]:
            with low.named_in_errors(), high.named_in_errors():
                yield from fit_slider(self._session.model, title, low.path, high.path)

        self._queue(f"the slider {title}", steps())

    def start_from_step(self, title: str) -> None:
        title = self._session.unused_title(title)
        self._queue(f"the slider {title}", step_slider(self._session, title))

    def start_from_direction(self, title: str, direction: Tensor) -> None:
        title = self._session.unused_title(title)
        self._queue(f"the slider {title}", direction_slider(self._session.model.generator, title, direction))

    def start_from_rig(self, rig: UploadedRig) -> None:
        self._queue(f"the controls of {rig.name}", rig_sliders(self._session.model.generator, rig.controls))

    def _queue(self, title: str, steps: Iterator[SliderProgress]) -> None:
        if any(job.title == title for job in self._jobs.values()):
            raise PosableError(f"{title[0].upper()}{title[1:]} is being made already.")
        if len(self._jobs) >= MAX_PENDING:
            raise PosableError(f"{MAX_PENDING} sliders are being made already. Wait for one of them.")
        self._jobs[new_id()] = SliderJob(title, self._session.model.generator, steps)

    def step(self) -> str | None:
        """Work on the oldest job, and add each slider to the session once it is finished. Return any warning."""
        job_id, job = next(iter(self._jobs.items()))
        try:
            job.progress, slider, warning = next(job.steps)
        except Exception:
            self.cancel(job_id)
            raise
        if slider is None:
            return None
        if job.progress == 1:
            del self._jobs[job_id]
        if identity_of(job.generator).picture == identity_of(self._session.model.generator).picture:
            add_made_slider(self._session, slider)
            return warning
        kept = KeptSliders(self._work_folder, job.generator)
        kept.keep(slider)
        kept.forget_title(slider)
        return f"The slider {slider.title!r} is kept for the model that it was made on. {warning or ''}".strip()

    def unfinished(self) -> dict[str, SliderJob]:
        """Return the jobs by their ids, for another connection to `resume`."""
        return dict(self._jobs)

    def resume(self, unfinished: dict[str, SliderJob]) -> None:
        self._jobs |= unfinished

    def cancel(self, job_id: str) -> None:
        self._jobs.pop(job_id, None)

    def jobs(self) -> list[replies.Job]:
        """Describe the sliders that are not finished yet."""
        return [
            replies.Job(id=job_id, title=f"Making {job.title}", progress=job.progress)
            for job_id, job in self._jobs.items()
        ]
