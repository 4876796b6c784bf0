"""The sliders that a tab is making from example pictures."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from posable.core.errors import PosableError
from posable.core.generator import Generator
from posable.core.identity import identity_of
from posable.core.ids import new_id
from posable.edit.examples import SliderProgress, fit_slider
from posable.edit.session.kept_sliders import KeptSliders
from posable.edit.session.session import Session
from posable.web.protocol import replies
from posable.web.uploads import UploadedPictures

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
        if any(job.title == title for job in self._jobs.values()):
            raise PosableError(f"The slider {title!r} is being made already.")
        if len(self._jobs) >= MAX_PENDING:
            raise PosableError(f"{MAX_PENDING} sliders are being made already. Wait for one of them.")

        def steps() -> Iterator[SliderProgress]:
            with low.named_in_errors(), high.named_in_errors():
                yield from fit_slider(self._session.model, title, low.path, high.path)

        self._jobs[new_id()] = SliderJob(title, self._session.model.generator, steps())

    def step(self) -> str | None:
        """Work on the oldest slider, and add it to the session once it is finished. Return any warning about it."""
        job_id, job = next(iter(self._jobs.items()))
        try:
            job.progress, slider, warning = next(job.steps)
        except Exception:
            self.cancel(job_id)
            raise
        if slider is None:
            return None
        del self._jobs[job_id]
        if identity_of(job.generator).picture == identity_of(self._session.model.generator).picture:
            self._session.add_slider(slider)
            return warning
        kept = KeptSliders(self._work_folder, job.generator)
        kept.keep(slider)
        kept.forget_title(slider)
        return f"The slider {job.title!r} is kept for the model that it was made on. {warning or ''}".strip()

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
            replies.Job(id=job_id, title=f"Making the slider {job.title}", progress=job.progress)
            for job_id, job in self._jobs.items()
        ]
