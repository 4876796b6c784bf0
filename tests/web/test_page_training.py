"""Training from the page, with the debug preset, in a real Chromium and real processes."""

import io
import json
import re
import shutil
import time
from urllib.parse import urlsplit

import numpy as np
import pytest
from browsing import Tab
from editor_client import client_of, serving_here
from PIL import Image
from playwright.sync_api import expect
from support import difference, draw_picture, write_pictures

import posable
from posable.core.model_file import read_header


def steps_in(run):
    return read_header(run / "model.safetensors").card.training[-1].steps


def test_a_dropped_folder_trains_through_a_closed_tab_a_restart_and_a_stop_and_opens(context, tmp_path):
    work = tmp_path / "work"
    write_pictures(tmp_path / "discs/round", 8)
    (tmp_path / "discs/<b>notes.png").write_text("just words")
    with serving_here(work) as address:
        tab = Tab(context, address)
        page = tab.page
        screen = context.new_cdp_session(page)
        data = {"items": [], "files": [str(tmp_path / "discs")], "dragOperationsMask": 1}
        for kind in ("dragEnter", "dragOver", "drop"):
            screen.send("Input.dispatchDragEvent", {"type": kind, "x": 300, "y": 300, "data": data})
        expect(page.locator("#run_status")).to_have_text("Usable pictures: 8.")
        expect(page.locator("#skipped li")).to_contain_text(["notes.png: it is not a picture"])
        seen = tab.pixels_of("#run_sheet img").convert("RGB").crop((0, 0, 128, 128))
        assert difference(seen, draw_picture(0).crop((4, 0, 44, 40)).resize((128, 128))) < 3
        page.get_by_label("Minutes").fill("60")
        tab.button("Start").dblclick()
        expect(page.locator("#run_sheet")).to_contain_text("own pictures")
        expect(page.locator("#run_status")).to_have_text(
            re.compile(r"Learning to draw: step \d+\. About (1 h 0|59) min left.")
        )
        [run] = work.glob("runs/*/run/discs")
        tab.button("Close").click()
        assert tab.picture() != tab.press("New picture")
        page.close()
    # The hour is cut short, so that the run finishes once it is resumed.
    order = run.parents[1] / "order.json"
    order.write_text(json.dumps(json.loads(order.read_text()) | {"minutes": 0.01}))

    with serving_here(work, port=urlsplit(address).port):
        tab = Tab(context, address)
        page = tab.page
        tab.button("Train").click()
        expect(page.locator("#run_status")).to_contain_text("Finished")
        verdict = json.loads((run.parents[1] / "status.json").read_text())["verdict"]
        expect(page.locator("#training")).to_contain_text(verdict)
        expect(page.locator("#run_notes")).to_contain_text("8 pictures are too few")
        finished = steps_in(run)
        assert np.array_equal(tab.pixels_of("#run_sheet img").convert("RGB"), Image.open(run / "samples.png"))
        saved = posable.load(tab.download("Save the model"))
        assert saved.encoder and saved.transformer
        assert posable.Editor(saved).image == posable.Editor(posable.load(run)).image
        with page.expect_event("load"):
            tab.button("Open the model").click()
        model = posable.load(run)
        assert model.encoder and model.transformer
        assert difference(tab.picture(), posable.Editor(model).image) < 0.5
        expect(page.locator("#title")).to_contain_text(f"discs, step {finished}")

        session = shutil.copy(tab.download("Save session"), tmp_path / "mine.posable")
        tab.press("Library")
        with page.expect_download() as download:
            tab.button(f"Save discs, step {finished}").click()
        assert download.value.suggested_filename == f"discs, step {finished}.safetensors"
        passed_on = posable.Editor.resume(posable.load(download.value.path()), session)
        assert difference(tab.picture(), passed_on.image) < 0.5
        expect(page.locator("#runs")).to_contain_text("Finished")
        page.locator("#runs button").first.click()
        page.get_by_label("Minutes").fill("30")
        tab.button("Train further").click()
        expect(page.locator("#run_status")).to_contain_text("About 30 min left")
        page.wait_for_function(
            "old => /step (\\d+)/.exec(run_status.textContent)?.[1] > old", arg=finished, timeout=60_000
        )
        expect(page.locator("#training")).not_to_contain_text(verdict)
        tab.button("Stop").click()
        expect(tab.button("Resume")).to_be_visible()
        assert steps_in(run) > finished
        assert json.loads(order.read_text())["minutes"] == pytest.approx(30.01)
        tab.button("Close").click()
        tab.press("Library")
        page.on("dialog", lambda dialog: dialog.accept())
        tab.button("Delete the run on discs").click()
        expect(page.locator("#runs li")).to_have_count(0)
        assert (list(work.glob("runs/*")), len(list(tmp_path.glob("discs/round/*")))) == ([], 8)


def test_uploads_stay_in_their_run_and_a_failed_run_says_why(tmp_path):
    archive = shutil.make_archive(tmp_path / "discs", "zip", write_pictures(tmp_path / "discs", 4))
    with serving_here(tmp_path / "work") as address, client_of(address) as client:
        run = f"/runs/{client.request('POST', '/runs', name='../discs.zip', size=1)[1]['id']}"
        for name in ("../escaped.png", "/escaped.png", "a/../../escaped.png"):
            assert client.request("PUT", f"{run}/data", b"x", name=name)[0] == 400
        assert client.request("POST", f"{run}/start", minutes=1) == (
            400,
            "Training needs usable pictures, and some minutes.",
        )
        assert client.request("PUT", f"{run}/data", io.FileIO(archive))[0] == 204
        [data] = tmp_path.glob("work/runs/*/data/*")
        assert client.request("POST", f"{run}/check", fit="pad")[1]["survey"]["pictures"] == 4
        for minutes in ("nan", "-1", "soon"):
            assert client.request("POST", f"{run}/start", minutes=minutes)[0] == 400
        data.write_bytes(b"no longer a zip")
        assert client.request("POST", f"{run}/start", minutes=1)[1]["state"] == "training"
        for method, path in (("POST", "/start"), ("PUT", "/data"), ("POST", "/check"), ("DELETE", "")):
            assert client.request(method, run + path)[0] == 400
        while (described := client.get(run))["state"] != "stopped":
            time.sleep(0.1)
        assert described["problem"].startswith(data.name)
        resumed = client.request("POST", f"{run}/start")[1]
        assert (resumed["state"], resumed["minutes"], resumed["problem"]) == ("training", 1, None)


@pytest.mark.main_flow
def test_chosen_files_are_checked_and_files_that_are_dropped_meanwhile_are_not_lost_silently(tiny_tab, tmp_path):
    tab = tiny_tab
    page = tab.page
    (tmp_path / "notes.zip").write_text("just words")
    tab.button("Train").click()
    tab.choose_file("Choose files", tmp_path / "notes.zip")
    expect(page.locator("#task_title")).to_have_text("Reading the pictures")
    tab.hand_over("drop", "more.zip", b"")
    expect(page.locator("#training_problem")).to_contain_text("Those files were not taken")
    expect(page.locator("#training_problem")).to_contain_text(re.compile(r"^notes\.zip is not a folder"))
    tab.choose_file("Choose files", sorted(write_pictures(tmp_path / "discs", 3).iterdir()))
    expect(page.locator("#run_status")).to_have_text("Usable pictures: 3.")


def test_a_reload_while_copying_never_lets_a_part_of_the_pictures_pass_for_all(tiny_tab, tmp_path):
    tab = tiny_tab
    page = tab.page
    files = sorted(write_pictures(tmp_path / "discs", 6).iterdir())
    asked = []
    page.on("dialog", lambda dialog: (asked.append(dialog.type), dialog.accept()))
    page.route(lambda url: f"name={files[-1].name}" in url, lambda _: None)  # which is never answered
    tab.button("Train").click()
    tab.choose_file("Choose files", files)
    while len(list(tmp_path.glob("work/runs/*/data/*/*"))) < 5:
        page.wait_for_timeout(50)
    page.reload()
    tab.press("Train")
    expect(page.locator("#run_notes")).to_contain_text(re.compile(r"Only \d+% of these files arrived"))
    expect(page.locator("#framing")).to_be_hidden()
    expect(tab.button("Start")).to_be_hidden()
    tab.button("Delete this run").click()
    expect(page.locator("#run_title")).to_have_text("Train a model")
    assert (asked, list(tmp_path.glob("work/runs/*"))) == (["beforeunload", "confirm"], [])


def test_files_that_all_arrived_before_a_reload_are_read_and_with_no_picture_there_is_a_way_out(context, tmp_path):
    with serving_here(tmp_path / "work") as address, client_of(address) as client:
        run = client.request("POST", "/runs", name="notes", size=10)[1]["id"]
        client.request("PUT", f"/runs/{run}/data", b"just words", name="a.png")
        tab = Tab(context, address)
        page = tab.page
        tab.press("Library")
        tab.button("notes").click()
        expect(page.locator("#run_notes")).to_contain_text(re.compile(r"^notes holds no usable pictures\. Put JPEG"))
        expect(page.locator("#skipped summary")).to_have_text("1 skipped")
        expect(tab.button("Start")).to_be_hidden()
        expect(tab.button("Choose a folder")).to_be_visible()
