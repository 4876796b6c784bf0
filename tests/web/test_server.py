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
from support import run_cli, serving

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
        assert (frame["picture"], frame["state"]) == (None, {})
        await tab.send_str(" " * (MAX_BYTES + 1))
        assert (await tab.receive()).data == aiohttp.WSCloseCode.MESSAGE_TOO_BIG

    converse(address, talk)


def test_a_refusal_brings_the_picture_that_was_landed_before_it(cats):
    editor = posable.Editor(cats)
    tab = Tab(editor)
    for text in ('"grab", "points": [[64, 86]]', '"move", "targets": [[74, 86]]', '"release"', '"grab", "points": []'):
        reply = tab.handle(parse(f'{{"type": {text}}}'))
    assert reply["type"] == "error"
    assert np.array_equal(Image.open(io.BytesIO(base64.b64decode(reply["frame"]["picture"]))), editor.image)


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
        assert any(frame["picture"] for frame in frames)
        await tab.send_json({"type": "undo"})
        undone = await tab.receive_json()
        assert (undone["picture"], undone["state"]["can_undo"]) == (first["picture"], False)

    converse(address, talk)


def test_a_token_is_asked_for_everywhere():
    token = "a secret of some length"
    with serving("--token", token) as address:
        for path in ("/", "/socket", "/library", "/?token=wrong", "/?token=%ff"):
            assert get(address, path).status == 403
        entry = get(address, f"/?{urlsplit(address).query}", Host="studio.example")
        cookie = entry.headers["Set-Cookie"]
        assert (entry.status, "HttpOnly" in cookie, token in cookie) == (303, True, False)
        assert get(address, Host="studio.example", Cookie=cookie.partition(";")[0]).status == 200
        assert get(address, Origin="http://evil.example", Cookie=cookie.partition(";")[0]).status == 403


def test_any_address_but_loopbacks_usual_one_gets_a_token():
    with serving("--host", "127.0.0.2") as address:
        assert "?token=" in address
        assert get(address, Host="localhost").status == 403


@pytest.mark.parametrize("path", ["/library/..%2f..%2fx", "/library/.lock", "/tabs/none/download", "/tabs/none/seed"])
def test_ids_are_not_paths(address, path):
    assert get(address, path).status in (400, 404)


def test_an_upload_past_the_limit_is_refused_before_it_is_sent(address):
    connection = http.client.HTTPConnection(urlsplit(address).netloc, timeout=30)
    connection.request("POST", "/model?name=big.pkl", headers={"Content-Length": str(3 << 30)})
    response = connection.getresponse()
    assert (response.status, response.read()) == (413, b"big.pkl is too large: the limit for a model is 2048 MB.")


def test_eight_tabs_drag_at_once_keep_apart_and_do_not_fall_behind(address, cats):
    async def drag(client, across):
        async with client.ws_connect(f"{address}socket") as tab:
            await tab.send_json({"type": "grab", "points": [[64, 80]]})
            for share in np.linspace(0, 1, 200):
                await tab.send_json({"type": "move", "targets": [[64 + share * across, 80]]})
                await asyncio.sleep(0.002)
            await tab.send_json({"type": "release"})
            frames = [await tab.receive_json()]
            while frames[-1].get("handled") != 202 or frames[-1]["solving"]:
                frames.append(await tab.receive_json())
            assert len(frames) < 100
            return frames[-1]["drag"]["points"][0]

    async def main():
        async with asyncio.timeout(240), aiohttp.ClientSession() as client:
            return await asyncio.gather(*(drag(client, across) for across in range(-7, 9, 2)))

    assert np.allclose(asyncio.run(main()), [(64 + across, 80) for across in range(-7, 9, 2)], atol=0.7)


def test_work_outlasts_a_connection_dropped_in_the_middle_of_a_drag(address):
    async def main():
        async with asyncio.timeout(120), aiohttp.ClientSession() as client:
            async with client.ws_connect(f"{address}socket") as tab:
                work = (await tab.receive_json())["work"]
                await tab.send_json({"type": "new_look"})
                await tab.send_json({"type": "grab", "points": [[64, 80]]})
                await tab.send_json({"type": "move", "targets": [[70, 80]]})
            async with client.ws_connect(f"{address}socket?work={work}") as tab:
                assert (await tab.receive_json())["work"] == work
                return (await tab.receive_json())["state"]["history"]["steps"]

    assert asyncio.run(main()) == ["Seed 0", "New look", "Drag"]
