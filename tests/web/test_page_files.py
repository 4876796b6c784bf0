"""The formats that the page takes and saves, and what it says of a file that it cannot use. In a real browser."""

import importlib.util
import io
import re
import sys
import zipfile

import numpy as np
import pillow_heif
from PIL import Image, ImageSequence
from playwright.sync_api import expect
from support import difference, draw_picture, tiny_model

import posable
from posable.animate.encoding import gif
from posable.core.pictures import encoded
from posable.photo import inversion


def test_a_heic_photo_opens_and_its_gif_keeps_a_small_eye_within_the_size_limit(tiny_tab, monkeypatch):
    monkeypatch.setattr(inversion, "_STEPS_WITHOUT_ENCODER", 1)
    tab = tiny_tab
    fur = np.random.default_rng(0).uniform(0.2, 1, (96, 256, 1)) * (220, 160, 110)
    fur[2:8, 2:8] = 60, 190, 80
    photo = Image.fromarray(fur.astype(np.uint8))
    pillow_heif.from_pillow(photo).save(heic := io.BytesIO(), quality=-1, chroma=444)
    tab.hand_over("drop", "cat.heic", heic.getvalue())
    assert difference(tab.picture(), photo) < 2
    tab.page.locator("#geometry [type=range]").first.fill("1")
    tab.panel("Animate")
    tab.page.get_by_label("Seconds").fill("0.2")
    whole = tab.download("Save animation")
    for frame in ImageSequence.Iterator(Image.open(whole)):
        assert difference(frame.convert("RGB").crop((3, 3, 7, 7)), photo.crop((3, 3, 7, 7))) < 10
    monkeypatch.setattr(gif, "BYTES_PER_SECOND", limit := whole.stat().st_size // 2)
    assert limit / 4 < tab.download("Save animation").stat().st_size <= limit


def test_a_file_that_cannot_be_used_is_explained_without_options_commands_or_paths(tiny_tab, tmp_path, monkeypatch):
    tab = tiny_tab
    notice = tab.page.locator("#notice")
    posable.Editor(tiny_model(levels=2)).save_session(tmp_path / "other.posable")
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as pictures:
        for seed in range(2):
            pictures.writestr(f"{seed}.png", encoded(draw_picture(seed), "PNG"))
    for name, content, reason in [
        ("other.posable", (tmp_path / "other.posable").read_bytes(), "was made with another model"),
        ("cut.posable", b"PK", "is damaged"),
        ("pictures.bin", archive.getvalue(), "is a zip with no model"),
        ("notes.pt", b"just words", "is "),
    ]:
        tab.hand_over("drop", name, content)
        expect(notice).to_contain_text(f"{name} {reason}")
        assert not re.search(r"--|`|/|posable \w+`", notice.text_content())

    find_spec = importlib.util.find_spec
    monkeypatch.setattr(
        importlib.util, "find_spec", lambda name, *rest: None if name == "av" else find_spec(name, *rest)
    )
    tab.panel("Animate")
    tab.page.select_option("#animate_of", label="Follow a video or pictures")
    (tmp_path / "clip.mkv").write_bytes(b"\x1a\x45\xdf\xa3")
    tab.choose_file("Save animation", tmp_path / "clip.mkv")
    expect(notice).to_contain_text(re.compile(rf"^clip\.mkv.*{re.escape(sys.executable)}.? -m pip install av"))
