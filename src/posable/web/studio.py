"""What all tabs share: the models, the kept work, and the one thread that computes."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from posable.analysis.cost import is_large
from posable.analysis.drag_space import drag_space
from posable.core.model import Model
from posable.edit.editor import Editor
from posable.edit.photo.crop import framer_for
from posable.web.shelf import Shelf
from posable.web.store import Store
from posable.web.tab import Tab

Result = TypeVar("Result")


class Studio:
    def __init__(self, shelf: Shelf, store: Store, first_editor: Callable[[Model], Editor]) -> None:
        """`first_editor` starts a tab on the shelf's first model."""
        self.shelf, self.store, self._first_editor = shelf, store, first_editor
        self.tabs: dict[str, Tab] = {}  # by their work's id
        self.leaving: dict[str, asyncio.Event] = {}  # likewise; set once a closed tab's work is kept
        # One thread: tabs take turns a frame at a time, and torch uses every core for each.
        self.worker = ThreadPoolExecutor(1)

    async def compute(self, work: Callable[..., Result], *arguments: object) -> Result:
        return await asyncio.get_running_loop().run_in_executor(self.worker, work, *arguments)

    def new_editor(self, key: str) -> Editor:
        model = self.shelf.take(key)[1]
        editor = self._first_editor(model) if key == self.shelf.first else Editor(model)
        editor.session.titles = self.store.titles(model)
        return editor

    def warm_up(self, editor: Editor) -> None:
        """Measure the model now, rather than during the first gesture."""
        generator = editor.model.generator
        for measure in (lambda _: editor.bank, drag_space, *(() if is_large(generator) else (framer_for,))):
            measure(generator)
