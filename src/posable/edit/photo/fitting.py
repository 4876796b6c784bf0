"""One photo being opened, a little at a time."""

from collections.abc import Callable, Iterator

from posable.edit.photo.inversion import Inversion, Progress, StageName

POOR_FIT = "The model fits this photo poorly, so edits may look odd. Move the crop onto a subject like the model's own."


class Fitting:
    """For interactive use: `step` until it has `ended`. `Editor.commit` stops it at the last finished stage."""

    def __init__(self, work: Iterator[Progress], show: Callable[[Inversion], None]) -> None:
        self._work, self._show = work, show
        self.stage: StageName = "encoder"
        self.share = 0.0  # of that stage
        self.ended = self.is_poor = False

    def step(self) -> None:
        progress = None if self.ended else next(self._work, None)
        if progress is None:
            self.stop()
            return
        self.stage, self.share, finished = progress
        if finished:
            self.is_poor = finished.is_poor
            self._show(finished)

    def stop(self) -> None:
        self._work, self.ended = iter(()), True
