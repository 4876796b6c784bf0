"""The one thread on which every tab's model runs."""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import ParamSpec, TypeVar

from posable.core.devices import is_out_of_memory
from posable.core.errors import PosableError

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


@contextmanager
def explaining_lack_of_memory() -> Iterator[None]:
    """Turn running out of memory, on any device, into a PosableError."""
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        raise PosableError(
            "There was not enough memory for that. Close other programs, or start the editor on another --device."
        ) from None


class Worker(ThreadPoolExecutor):
    """Runs calls one at a time, off the event loop. Tabs take turns by the frame, and torch uses every core."""

    def __init__(self, *, is_exclusive: bool = False) -> None:
        """`is_exclusive` keeps every other thread off the device. Apple's MPS can abort when two use it at once."""
        super().__init__(max_workers=1)
        self._is_exclusive = is_exclusive

    async def run(self, call: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        """Wait for this call's turn, and return its result."""
        with explaining_lack_of_memory():
            return await asyncio.wrap_future(self.submit(call, *args, **kwargs))

    async def run_beside(self, call: Callable[[], Result]) -> Result:
        """Run file work that may copy tensors to or from the device, on a thread of its own where that is safe."""
        with explaining_lack_of_memory():
            return await (self.run(call) if self._is_exclusive else asyncio.to_thread(call))
