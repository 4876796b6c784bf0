"""posable edit"""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from posable.cli.arguments import Class, Device, ModelSource, Precision
from posable.core.terminal import say


def edit(
    model: ModelSource = None,
    port: Annotated[int | None, typer.Option(min=0, max=65535, help="Default: 7673, or any free port.")] = None,
    browser: Annotated[bool, typer.Option(help="Open the page in your browser.")] = True,
    seed: Annotated[int, typer.Option(help="The first picture.")] = 0,
    label: Class = None,
    device: Device = None,
    precision: Precision = "auto",
) -> None:
    """Open the editor."""
    import asyncio
    import threading
    import webbrowser

    from posable.edit.editor import Editor
    from posable.loading import load
    from posable.web.server import EditorServer

    title = Path(model).absolute().name if model else "cats"
    loaded = load(model, device=device, precision=precision)
    server = EditorServer(lambda: Editor(loaded, seed, label=label), title)

    async def serve() -> None:
        async with server.listening(port) as address:
            say(f"The editor is at {address} (Ctrl-C stops it)")
            if browser:
                # Some browsers do not return until they are closed.
                threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
            await asyncio.Event().wait()

    with suppress(KeyboardInterrupt):
        asyncio.run(serve())
