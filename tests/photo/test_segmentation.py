"""A subject's masks by SAM, and doing without it."""

import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
from PIL import Image
from support import SHARED, needs_shared, tiny_model

from posable.photo.segmentation import masks_of, segmenter_for
from posable.photo.source import open_photo
from posable.subject.crop import Crop
from posable.subject.frame import Frame


@pytest.fixture
def generator(cats, monkeypatch):
    monkeypatch.delenv("POSABLE_NO_SAM")
    return cats.generator


def square(x, y, side, angle=0):
    return Crop(Frame.around(np.array([x, y]), np.array([side, side])), angle)


def covers(mask, crop, *points):
    return (mask.at(crop.normalised(np.array([points], float)).astype(np.float32))[0] > 127).tolist()


@needs_shared
def test_a_whole_cat_is_found_far_beyond_its_turned_crop_and_a_click_finds_a_part(generator):
    photo, crop = open_photo(SHARED / "data/snapshots/cats/15.jpg"), square(400, 255, 160, -25)
    subject, head = masks_of(generator, photo, crop)
    nose, ear, back, haunch, paw, blanket = (392, 280), (372, 222), (260, 205), (140, 250), (122, 362), (250, 400)
    assert covers(subject, crop, nose, ear, back, haunch, paw, blanket) == [True] * 5 + [False]
    assert covers(head, crop, nose, ear, back, haunch, blanket) == [True] * 2 + [False] * 3
    part = segmenter_for(generator, photo, crop).part_at(paw)
    assert (part.box, part.size) == (subject.box, subject.size)
    assert covers(part, crop, paw, nose, blanket) == [True, False, False]


@needs_shared
def test_a_head_has_its_hair_but_not_the_hand_before_it_or_the_shirt(generator):
    photo, crop = open_photo(SHARED / "data/snapshots/people/436.jpg"), square(225, 125, 225, -6)
    subject, head = masks_of(generator, photo, crop)
    cheek, glasses, hair, hand, shirt = (262, 165), (228, 146), (245, 50), (150, 215), (250, 380)
    assert covers(head, crop, cheek, glasses, hair, hand, shirt) == [True] * 3 + [False] * 2
    assert covers(subject, crop, cheek, hair, shirt, (60, 60)) == [True] * 3 + [False]


@pytest.mark.parametrize("size", [(16, 16), (400, 17)])
def test_a_blank_or_thin_photo_has_a_subject_too(generator, size):
    subject, _ = masks_of(generator, open_photo(Image.new("RGBA", size)), square(8, 8, 16, 30))
    assert subject.values.max() > 127


def test_the_oval_turns_with_its_crop_and_leaves_room_to_paint_a_body():
    crop = Crop(Frame(100, 50, 200, 250), 90)
    subject, head = masks_of(tiny_model().generator, open_photo(Image.new("RGB", (600, 400))), crop)
    assert head is None
    assert covers(subject, crop, (220, 150), (150, 220)) == [True, False]
    assert crop.bounds(subject.box) == pytest.approx((0, 0, 600, 400))


DOWNLOAD = """
import warnings
from posable.photo import segmentation
warnings.simplefilter("always")
print(*segmentation.downloading_sam())
print([segmentation._download().result() is not None for _ in range(2)])
"""


@pytest.mark.parametrize("is_served", [True, False])
def test_the_download_shows_its_progress_and_its_failure_is_told_once(is_served, tmp_path):
    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(200 if is_served else 503)
            self.send_header("X-Repo-Commit", self.path.split("/")[-2])
            self.send_header("ETag", "0" * 64)
            self.send_header("Content-Length", "16000000")
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            for _ in range(2):
                threading.Event().wait(0.5)
                self.wfile.write(bytes(8_000_000))

    with HTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        environment |= {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HOME": str(tmp_path)}
        environment |= {"NO_PROXY": "127.0.0.1", "HF_HUB_DISABLE_TELEMETRY": "1", "POSABLE_NO_SAM": ""}
        result = subprocess.run([sys.executable, "-c", DOWNLOAD], env=environment, capture_output=True, text=True)
        hub.shutdown()
    progress, outcomes = result.stdout.splitlines()
    assert outcomes == str([is_served] * 2)
    assert bool(progress) or not is_served
    assert result.stderr.count("so an oval stands for the subject") == (not is_served)
