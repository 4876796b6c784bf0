import asyncio
import base64
import http.client
import io
import socket
from urllib.parse import urlsplit

import aiohttp
import numpy as np
import pytest
from PIL import Image
from support import run_cli

import posable
from posable.web.messages import MAX_BYTES, parse
from posable.web.tab import Tab


def get(address, path="/", **headers):
    connection = http.client.HTTPConnection(urlsplit(address).netloc, timeout=30)
    connection.request("GET", path, headers=headers)
    return connection.getresponse()


def converse(address, talk):
    async def main():
        async with (
            asyncio.timeout(120),
            aiohttp.ClientSession() as client,
            client.ws_connect(f"{address}socket") as tab,
        ):
            assert (await tab.receive_json())["type"] == "hello"
            await talk(tab, await tab.receive_json())

    asyncio.run(main())


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"Host": "localhost:9000", "Origin": "http://localhost:9000"}, 200),
        ({"Host": "evil.example"}, 403),
        ({"Host": "localhost.evil.example"}, 403),
        ({"Host": "evil.example", "Origin": "http://evil.example"}, 403),
        ({"Origin": "http://evil.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_only_its_own_page_is_answered(address, headers, status):
    response = get(address, **headers)
    assert response.status == status
    assert "frame-ancestors 'none'" in response.headers["Content-Security-Policy"]
    upgrade = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13"}
    handshake = get(address, "/socket", **headers, **upgrade, **{"Sec-WebSocket-Key": "A" * 22 + "=="})
    assert handshake.status == (101 if status == 200 else 403)
    handshake.close()


@pytest.mark.parametrize("path", ["/../server.py", "/..%2fserver.py", "/%2e%2e/tab.py", "/static/main.js"])
def test_nothing_but_the_page_is_served(address, path):
    assert get(address, path).status == 404


def test_it_listens_on_loopback_and_a_busy_port_is_named(address):
    assert urlsplit(address).hostname == "127.0.0.1"
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = run_cli("edit", "--no-browser", "--port", taken.getsockname()[1])
    assert result.returncode == 2
    assert "--port" in result.stderr


def test_bad_messages_get_an_error_and_lose_nothing(address):
    async def talk(tab, first):
        for text in (
            "not json",
            '{"type": "save", "path": "/tmp/x"}',
            '{"type": "grab", "points": [[1e9, 3]], "pins": []}',
            '{"type": "slide", "name": "geometry 0", "value": NaN}',
            '{"type": "paint", "points": [[NaN, 3]], "radius": 0.1}',
            '{"type": "transform", "box": [9, 9, 1, 1], "move": [0, 0], "scale": 1, "angle": 0, "only": true}',
            '{"type": "slide", "name": "nothing", "value": 1}',
        ):
            await tab.send_str(text)
            assert (await tab.receive_json())["type"] == "error"
        await tab.send_json({"type": "release"})
        frame = await tab.receive_json()
        assert (frame["png"], frame["can_undo"]) == (None, False)
        await tab.send_str(" " * (MAX_BYTES + 1))
        assert (await tab.receive()).data == aiohttp.WSCloseCode.MESSAGE_TOO_BIG

    converse(address, talk)


def test_a_refusal_brings_the_picture_that_was_landed_before_it(cats):
    editor = posable.Editor(cats)
    tab = Tab(editor)
    for text in ('"grab", "points": [[64, 86]]', '"move", "targets": [[74, 86]]', '"release"', '"grab", "points": []'):
        reply = tab.handle(parse(f'{{"type": {text}}}'))
    assert reply["type"] == "error"
    assert np.array_equal(Image.open(io.BytesIO(base64.b64decode(reply["frame"]["png"]))), editor.image)


def test_a_burst_of_moves_is_merged_and_is_one_undo(address):
    async def talk(tab, first):
        await tab.send_json({"type": "grab", "points": [[50, 60]], "pins": []})
        for count in range(1, 501):
            await tab.send_json({"type": "move", "targets": [[50 + count / 100, 60]]})
        await tab.send_json({"type": "release"})
        frames = [await tab.receive_json()]
        while frames[-1]["handled"] < 502 or frames[-1]["solving"]:
            frames.append(await tab.receive_json())
        assert len(frames) < 100
        assert any(frame["png"] for frame in frames)
        await tab.send_json({"type": "undo"})
        undone = await tab.receive_json()
        assert (undone["png"], undone["can_undo"]) == (first["png"], False)

    converse(address, talk)
