"""The sliders that a tab is making from example pictures."""

from collections.abc import Iterator
from dataclasses import dataclass

from posable.core.errors import PosableError
from posable.edit.examples import SliderProgress, fit_slider
from posable.edit.ids import new_id
from posable.edit.session.session import Session
from posable.web.protocol import replies
from posable.web.uploads import UploadedPictures

MAX_PENDING = 4


@dataclass
class _SliderJob:
    title: str
    steps: Iterator[SliderProgress]
    progress: float = 0.0


class SliderJobs:
    """Makes sliders one after another, a small piece at a time, so that the user can edit meanwhile."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._jobs: dict[str, _SliderJob] = {}  # by id, the oldest first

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

        self._jobs[new_id()] = _SliderJob(title, steps())

    def step(self) -> None:
        """Work on the oldest slider, and add it to the session once it is finished."""
        job_id, job = next(iter(self._jobs.items()))
        try:
            job.progress, slider = next(job.steps)
        except PosableError:
            self.cancel(job_id)
            raise
        if slider:
            del self._jobs[job_id]
            self._session.add_slider(slider)

    def cancel(self, job_id: str) -> None:
        self._jobs.pop(job_id, None)

    def jobs(self) -> list[replies.Job]:
        """Describe the sliders that are not finished yet."""
        return [
            replies.Job(id=job_id, title=f"Making the slider {job.title}", progress=job.progress)
            for job_id, job in self._jobs.items()
        ]
