"""The gesture of fitting a photo, which runs the inversion a little at a time."""

from collections.abc import Callable, Iterator

from posable.photo.inversion import Activity, Inversion, Progress

POOR_FIT = "The model fits this photo poorly, so edits may look odd. Move the crop onto a subject like the model's own."
POOR_SOURCE = "The model fits this photo poorly, so the result may look odd. Choose a photo of a subject like its own."


class Fitting:
    """A fit in progress. Call `step` until it has `ended`; `Editor.commit` stops it at the last finished stage."""

    def __init__(self, work: Iterator[Progress], show: Callable[[Inversion], None], warning: str = POOR_FIT) -> None:
        self.poor_fit_warning = warning
        self._work = work
        self._show = show
        self.stage: Activity = "encoder"
        self.progress = 0.0  # through that stage, from 0 to 1
        self.ended = False
        self.is_poor = False

    @property
    def settled(self) -> bool:
        """Whether no step is left. Unlike a drag, a fit never waits for the pointer."""
        return self.ended

    def step(self) -> None:
        """Do one small piece of the fit, and show the result of a stage that it finishes."""
        progress = next(self._work, None)
        if progress is None:
            self.stop()
            return
        self.stage, self.progress, finished = progress
        if finished:
            self.is_poor = finished.is_poor
            self._show(finished)

    def stop(self) -> None:
        self._work = iter(())
        self.ended = True
