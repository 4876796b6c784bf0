"""posable edit"""

from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Option

from posable.cli.arguments import Class, Device, ModelSource, Precision
from posable.core.terminal import say


def edit(
    model: ModelSource = None,
    port: Annotated[int | None, Option(min=0, max=65535, help="Default: 7673, or any free port.")] = None,
    browser: Annotated[bool, Option(help="Open the page in your browser.")] = True,
    seed: Annotated[int, Option(help="The first picture.")] = 0,
    label: Class = None,
    sliders: Annotated[str, Option(help="The model's own directions, or sefa or latentclr.")] = "own",
    host: Annotated[str, Option(help="Beyond 127.0.0.1, the address gets a token.")] = "127.0.0.1",
    token: Annotated[str | None, Option(envvar="POSABLE_TOKEN", help="Ask for this token, on any --host.")] = None,
    work: Annotated[Path | None, Option(envvar="POSABLE_WORK", help="The folder that keeps each tab's work.")] = None,
    device: Device = None,
    precision: Precision = "auto",
) -> None:
    """Open the editor."""
    import asyncio
    import signal
    import threading
    import webbrowser

    import platformdirs

    from posable.edit.editor import Editor
    from posable.loading import load
    from posable.web.server import EditorServer
    from posable.web.shelf import Shelf
    from posable.web.store import Store
    from posable.web.studio import Studio

    opened = partial(load, device=device, precision=precision)
    given = {Path(model).absolute().name: opened(model)} if model else {}
    given["cats (bundled)" if given else "cats"] = opened()
    folder = work.expanduser() if work else platformdirs.user_state_path("posable", appauthor=False)
    first_editor = partial(Editor, seed=seed, label=label, sliders=sliders)
    server = EditorServer(Studio(Shelf(given, opened, folder / "models"), Store(folder), first_editor))

    async def serve() -> None:
        stop, loop = asyncio.Event(), asyncio.get_running_loop()

        def ask_to_stop(number: int, _: object) -> None:
            """The tabs' last changes are kept first, unless the signal comes again."""
            signal.signal(number, signal.SIG_DFL)
            loop.call_soon_threadsafe(stop.set)

        async with server.listening(host, port, token) as address:
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, ask_to_stop)
            say(f"The editor is at {address} (Ctrl-C stops it)")
            if browser:
                # Some browsers do not return until they are closed.
                threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
            await stop.wait()

    with suppress(KeyboardInterrupt):
        asyncio.run(serve())
