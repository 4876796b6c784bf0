"""The one thread on which every tab's model runs."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class Worker(ThreadPoolExecutor):
    """Runs calls one at a time, off the event loop. Tabs take turns by the frame, and torch uses every core."""

    def __init__(self) -> None:
        super().__init__(max_workers=1)

    async def run(self, call: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        """Wait for this call's turn, and return its result."""
        return await asyncio.wrap_future(self.submit(call, *args, **kwargs))
