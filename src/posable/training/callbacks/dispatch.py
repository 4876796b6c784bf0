"""Delivers events to the callbacks of the current run, and reads its cancel token.

Both are context variables, so a recipe can report from any depth, and runs on different threads stay apart.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

from posable.training import distributed
from posable.training.callbacks.events import Callback, CancelToken, Event, TaskProgress, TrainingCancelledError

_callbacks: ContextVar[tuple[Callback, ...]] = ContextVar("callbacks", default=())
_cancel: ContextVar[CancelToken | None] = ContextVar("cancel", default=None)


@contextmanager
def listening(callbacks: Sequence[Callback]) -> Iterator[None]:
    """Send events to these callbacks inside the block, ahead of those that are listening already."""
    before = _callbacks.set((*callbacks, *_callbacks.get()))
    try:
        yield
    finally:
        _callbacks.reset(before)


@contextmanager
def cancellable(token: CancelToken | None) -> Iterator[None]:
    """Let `token` cancel the training that runs inside the block."""
    before = _cancel.set(token)
    try:
        yield
    finally:
        _cancel.reset(before)


def emit(event: Event, *, from_any_rank: bool = False) -> None:
    """Call every callback with the event. Ranks other than 0 stay silent unless `from_any_rank` is set."""
    if from_any_rank or distributed.is_rank0():
        for callback in _callbacks.get():
            callback(event)


def is_cancelled() -> bool:
    token = _cancel.get()
    return token is not None and token.is_set()


@contextmanager
def task(title: str, total: int, *, can_cancel: bool = True) -> Iterator[Callable[[int], None]]:
    """Report the progress of long work. Yields a function to call with each amount that is done.

    With `can_cancel`, that function raises TrainingCancelledError once the cancel token is set.
    """
    done = 0

    def advance(amount: int) -> None:
        nonlocal done
        done += amount
        if done < total:
            emit(TaskProgress(title, done, total))
        if can_cancel and is_cancelled():
            raise TrainingCancelledError

    try:
        advance(0)
        yield advance
    finally:
        emit(TaskProgress(title, total, total))
