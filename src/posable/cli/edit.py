"""The `posable edit` command, which serves the editor and opens it in a browser."""

from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from posable.cli.arguments import Class, Device, ModelSource, Precision
from posable.core.errors import PosableError
from posable.core.terminal import say_line

if TYPE_CHECKING:
    from posable.web.server import EditorServer
    from posable.web.work_folder import WorkFolder


def edit(
    model: ModelSource = None,
    port: Annotated[int | None, Option(min=0, max=65535, help="Default: 7673, or any free port.")] = None,
    browser: Annotated[bool, Option(help="Open the page in your browser.")] = True,
    seed: Annotated[int, Option(help="The seed of the first picture.")] = 0,
    label: Class = None,
    sliders: Annotated[
        str | None, Option(help="pose, the model's own, sefa or latentclr. By default the best.")
    ] = None,
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    token: Annotated[
        str | None, Option(envvar="POSABLE_TOKEN", help="Ask for this token, instead of the one in the work folder.")
    ] = None,
    work: Annotated[Path | None, Option(envvar="POSABLE_WORK", help="The folder that keeps each tab's work.")] = None,
    device: Device = None,
    precision: Precision = "auto",
) -> None:
    """Open the editor."""
    import asyncio

    from posable.core.files import work_folder
    from posable.editor import Editor
    from posable.loading import load
    from posable.web.app_state import AppState
    from posable.web.server import EditorServer
    from posable.web.work_folder import WorkFolder

    folder = WorkFolder(work.expanduser() if work else work_folder())
    token = _prepare(folder, token)
    load_here = partial(load, device=device, precision=precision)
    first_editor = partial(Editor, seed=seed, label=label, sliders=sliders)
    options = {"device": device}
    state = AppState(folder, load_here(model), load=load_here, first_editor=first_editor, training_options=options)
    with suppress(KeyboardInterrupt):
        asyncio.run(_serve(EditorServer(state), host, port, token, open_browser=browser))


def _prepare(folder: "WorkFolder", token: str | None) -> str:
    """Make the work folder private, and return the token to ask for: the given one, or else the stored one."""
    from posable.web.auth import check_token, new_token

    if token is not None:
        check_token(token)
    try:
        folder.prepare()
        return token or folder.token()
    except PosableError as error:
        # The editor is still of use on a full disk: Library frees room, and saving is tried again.
        say_line(f"Note: {error}", error=True)
        return token or new_token()


async def _serve(server: "EditorServer", host: str, port: int | None, token: str, *, open_browser: bool) -> None:
    """Serve until SIGINT or SIGTERM. The tabs' last changes are then saved, unless the signal comes again."""
    import asyncio
    import signal
    import threading
    import webbrowser

    from posable.web.auth import redirect_page

    stop = asyncio.Event()
    loop = asyncio.get_running_loop()

    def ask_to_stop(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        loop.call_soon_threadsafe(stop.set)

    async with server.listening(host, port, token) as address:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, ask_to_stop)
        say_line(f"The editor is at {address} (Ctrl-C stops it)")
        with ExitStack() as stack:
            if open_browser:
                page = stack.enter_context(redirect_page(address))
                # Some browsers do not return until they are closed.
                threading.Thread(target=webbrowser.open, args=[page], daemon=True).start()
            await stop.wait()
