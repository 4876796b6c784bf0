"""The WebSocket protocol against a real server."""

import aiohttp
import numpy as np
import pytest
from editor_client import client_of

from posable.web.protocol.commands import MAX_BYTES


@pytest.fixture
def client(address):
    with client_of(address) as client:
        yield client


def test_bad_messages_get_an_error_and_lose_nothing(client):
    tab = client.tab()
    picture = tab.picture
    for text in (
        "not json",
        '{"type": "save", "path": "/tmp/x"}',
        '{"type": "commit"}',
        '{"type": "grab", "points": [[1e9, 3]], "pins": []}',
        '{"type": "slide", "name": "geometry 0", "value": NaN}',
        '{"type": "paint", "points": [[NaN, 3]], "radius": 0.1}',
        '{"type": "transform", "box": [9, 9, 1, 1], "move": [0, 0], "scale": 1, "angle": 0, "only": true}',
        '{"type": "slide", "name": "nothing", "value": 1}',
        '{"type": "use_photo", "upload": "none", "use": "open"}',
        '{"type": "refit"}',
        '{"type": "export_animation", "suffix": ".gif"}',
    ):
        tab.send_text(text)
        frame = tab.settle()
        assert frame["error"]
        assert frame["state"] is None
        assert tab.picture is picture
    tab.saved()
    tab.send_text(" " * (MAX_BYTES + 1))
    while (message := client.run(tab.socket.receive())).type == aiohttp.WSMsgType.TEXT:
        assert message.json()["type"] == "save_status"
    assert message.data == aiohttp.WSCloseCode.MESSAGE_TOO_BIG


def test_a_burst_of_moves_is_merged_and_is_one_undo(client):
    tab = client.tab()
    first = tab.picture
    tab.send("grab", points=[[50, 60]])
    for count in range(1, 501):
        tab.send("move", targets=[[50 + count / 100, 60]])
    tab.do("release")
    assert len(tab.frames) < 100
    assert tab.picture != first
    tab.do("undo")
    assert (tab.picture, tab.state["history"]["can_undo"]) == (first, False)


def test_eight_tabs_drag_at_once_keep_apart_and_do_not_fall_behind(client):
    tabs = {across: client.tab() for across in range(-7, 9, 2)}
    for tab in tabs.values():
        tab.send("grab", points=[[64, 80]])
    for fraction in np.linspace(0, 1, 200):
        for across, tab in tabs.items():
            tab.send("move", targets=[[64 + fraction * across, 80]])
    for tab in tabs.values():
        tab.send("release")
    for across, tab in tabs.items():
        assert tab.settle()["drag"]["points"][0] == pytest.approx((64 + across, 80), abs=0.7)
        assert len(tab.frames) < 100


def test_work_outlasts_a_connection_dropped_in_the_middle_of_a_drag(client):
    tab = client.tab()
    tab.send("redraw", part="look")
    tab.send("grab", points=[[64, 80]])
    tab.send("move", targets=[[70, 80]])
    tab.close()
    again = client.tab(work=tab.work)
    assert (again.work, again.state["history"]["steps"]) == (tab.work, ["Seed 0", "New look", "Drag"])
