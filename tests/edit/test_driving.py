"""Poses that follow a video or a sequence of pictures."""

import numpy as np
import pytest
from clips import square_at, write_animation, write_video
from PIL import Image, ImageSequence
from support import locate_patch, tiny_model
from typer.testing import CliRunner

import posable
from posable.cli.app import app
from posable.edit.driving.animation import smoothed
from posable.edit.driving.footage import open_footage
from posable.edit.photo import inversion

NOSE = np.array([64, 84])
EYE = np.array([44, 56])


def moved(before, after):
    return np.array([locate_patch(before, after, point) - point for point in (NOSE, EYE)])


def test_the_command_turns_one_cat_as_another_turns_and_ignores_the_camera(cats, tmp_path, monkeypatch):
    monkeypatch.setattr(inversion, "_LATENT_STEPS", 5)
    driver = posable.Editor(cats, seed=11)
    start = driver.latent
    first = driver.image
    driver.drag([(NOSE, NOSE + np.array([10, 0]))])
    change = driver.latent - start
    turned = driver.image
    frames = []
    for number, part in enumerate([0, 0.3, 0.6, 1, 1, 1, 0.6, 0.3, 0, 0, 0]):
        driver.open_latent(start + part * change)
        frames.append(Image.new("RGB", (256, 192), (70, 110, 150)))
        frames[-1].paste(driver.image, (90 - 3 * number, 30 + number))
    editor = posable.Editor(cats, seed=7)
    editor.save_session(tmp_path / "cat.posable")
    video = write_video(tmp_path / "turn.mp4", frames)
    arguments = [tmp_path / "cat.posable", "--drive", video, "--out", tmp_path / "driven.webp"]
    result = CliRunner().invoke(app, ["render", *map(str, arguments)])
    assert result.exit_code == 0, result.exception
    with Image.open(tmp_path / "driven.webp") as driven:
        moves = [moved(editor.image, frame) for frame in ImageSequence.Iterator(driven)]
    assert moves[0] == pytest.approx(np.zeros((2, 2)), abs=1)
    assert moves[-1] == pytest.approx(np.zeros((2, 2)), abs=2)
    # A shift of the whole head counts as the camera's, so the turn is how much further the nose goes than the eye.
    wanted = np.subtract(*moved(first, turned))
    assert wanted[0] >= 4
    assert np.subtract(*moves[10]) == pytest.approx(wanted, abs=2)


def test_smoothing_removes_jitter_and_a_wrong_frame_without_delay():
    times = np.arange(61) / 30
    noisy = np.sin(np.pi * times) + 0.1 * (-1) ** np.arange(61)
    noisy[0] = 0
    noisy[24] = 4
    result = smoothed(noisy[:, None], times, 51)[:, 0]
    assert result[0] == 0
    assert np.abs(result - np.sin(np.pi * np.arange(51) / 25)).max() < 0.2
    assert np.abs(np.diff(result, 2)).max() < 0.05


def test_footage_keeps_its_speed_and_its_order(tmp_path):
    frames = [square_at(place) for place in range(12)]
    video = write_video(tmp_path / "clip.mp4", frames)
    assert open_footage(video, None, 60).times == pytest.approx(np.arange(12) / 10)
    assert len([*open_footage(video, 0.45, 60).frames()]) == 5
    for name in ("clip.gif", "clip.webp"):
        assert open_footage(write_animation(tmp_path / name, frames), None, 60).times[-1] == pytest.approx(0.55)
    (tmp_path / "frames").mkdir()
    for number, frame in enumerate(frames):
        frame.save(tmp_path / f"frames/take{number}.png")
    footage = open_footage(tmp_path / "frames", 2, 60)
    assert footage.times[-1] == pytest.approx(49 / 25)
    assert [Image.fromarray(photo.pixels) for photo in footage.frames()] == frames


def test_bad_footage_is_refused_and_the_footage_is_never_replaced(tmp_path):
    editor = posable.Editor(tiny_model(levels=3))
    frames = [square_at(place) for place in range(3)]
    (tmp_path / "notes.mp4").write_text("no video")
    for options, message in [
        ({"drive": frames[:1]}, "from 2 to"),
        ({"drive": tmp_path / "missing.mp4"}, "nothing at"),
        ({"drive": tmp_path / "notes.mp4"}, "notes.mp4 is not"),
        ({"drive": frames * 600}, "60 seconds at most"),
        ({"drive": frames, "seconds": -1}, "length in seconds"),
        ({"drive": frames, "of": "step"}, "not both"),
    ]:
        with pytest.raises(posable.PosableError, match=message):
            editor.save_animation(tmp_path / "out.gif", **options)
    assert not (tmp_path / "out.gif").exists()
    editor.save_animation(own := tmp_path / "own.gif", editor.sliders[0].name, seconds=0.2)
    content = own.read_bytes()
    with pytest.raises(posable.PosableError, match=r"own\.gif"):
        editor.save_animation(own, drive=own)
    assert own.read_bytes() == content
