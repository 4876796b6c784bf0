"""An editor's server on a thread of the test's own process, and a blocking client that speaks the page's protocol."""

import asyncio
import io
import threading
from contextlib import contextmanager
from functools import cache
from urllib.parse import urlencode, urlsplit

import aiohttp
from PIL import Image
from support import tiny_model

import posable
from posable.web.app_state import AppState
from posable.web.server import EditorServer
from posable.web.work_folder import WorkFolder

_TIMEOUT = 120


@cache
def _shared_model():
    return tiny_model()


@contextmanager
def _background_loop():
    """Yield a function that runs a coroutine on another thread, as Playwright occupies this thread's event loop."""
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    try:
        yield lambda coroutine: asyncio.run_coroutine_threadsafe(coroutine, loop).result(_TIMEOUT)
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


@contextmanager
def serving_here(work, model=None, port=0, load=posable.load):
    """Serve the editor as `posable edit` does, without the seconds that a new process takes. Yield its address.

    The first model is by default a tiny one that all such servers share, so that it is measured only once.
    """
    folder = WorkFolder(work)
    folder.prepare()
    options = {"preset": "debug"}
    state = AppState(folder, model or _shared_model(), load=load, first_editor=posable.Editor, training_options=options)
    listening = EditorServer(state).listening("127.0.0.1", port, folder.token())
    with _background_loop() as run:
        address = run(listening.__aenter__())
        try:
            yield address
        finally:
            run(listening.__aexit__(None, None, None))


def address_of(address, path, **query):
    """Return the address of another path on an editor, with the same token."""
    parts = urlsplit(address)
    return parts._replace(path=path, query=f"{parts.query}&{urlencode(query)}").geturl()


@contextmanager
def client_of(address):
    """Yield a `Client`, and close its tabs at the end."""

    async def new_session():
        return aiohttp.ClientSession()

    with _background_loop() as run:
        session = run(new_session())
        try:
            yield Client(address, session, run)
        finally:
            run(session.close())


class Client:
    """Makes the HTTP requests that the page makes, and opens tabs."""

    def __init__(self, address, session, run):
        self.address = address
        self.session = session
        self.run = run

    def request(self, method, path, data=None, **query):
        """Return the status, and the body: parsed if it is JSON, a string if it is text, or else bytes."""

        async def request():
            async with self.session.request(method, address_of(self.address, path, **query), data=data) as response:
                readers = {"application/json": response.json, "text/plain": response.text}
                return response.status, await readers.get(response.content_type, response.read)()

        return self.run(request())

    def get(self, path, **query):
        status, body = self.request("GET", path, **query)
        assert status == 200, body
        return body

    def upload(self, path, file):
        status, body = self.request("POST", path, io.BytesIO(file.read_bytes()), name=file.name)
        assert status == 200, body
        return body["id"]

    def tab(self, **place):
        return SocketTab(self, place)


class SocketTab:
    """One tab's WebSocket. It remembers the latest picture, state, frame and save status that it has received."""

    def __init__(self, client, place):
        async def connect():
            return await client.session.ws_connect(address_of(client.address, "/socket", **place), max_msg_size=0)

        self._client = client
        self.socket = client.run(connect())
        self.sent = 0
        self.frames = []
        self.picture = None
        self.state = None
        self.status = None
        while (reply := client.run(self.socket.receive_json()))["type"] == "preparing":
            pass
        self.hello = reply
        self.work = self.hello["work"]
        self.settle()

    def send(self, kind, **fields):
        self._client.run(self.socket.send_json({"type": kind, **fields}))
        self.sent += 1

    def send_text(self, text):
        self._client.run(self.socket.send_str(text))
        self.sent += 1

    def receive(self):
        message = self._client.run(self.socket.receive())
        if message.type == aiohttp.WSMsgType.BINARY:
            self.picture = Image.open(io.BytesIO(message.data)).copy()
        elif (reply := message.json())["type"] == "frame":
            self.frames.append(reply)
            self.state = reply["state"] or self.state
        else:
            self.status = reply

    def settle(self):
        """Receive until every command is answered and the editor is idle. Return the last frame."""
        while not self.frames or self.frames[-1]["handled"] < self.sent or self.frames[-1]["busy"]:
            self.receive()
        return self.frames[-1]

    def do(self, kind, **fields):
        self.send(kind, **fields)
        frame = self.settle()
        assert frame["error"] is None
        return frame

    def saved(self):
        """Receive until the server has tried to save the results of every command. Return its status."""
        while self.status is None or self.status["covers"] < self.sent:
            self.receive()
        return self.status

    def close(self):
        self._client.run(self.socket.close())
