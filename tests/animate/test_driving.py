"""Poses that follow a video or a sequence of pictures."""

import numpy as np
import pytest
from clips import square_at, tone_of, write_animation, write_video, write_video_with_tone
from exports import frames_of
from PIL import Image, ImageSequence
from support import REPOSITORY, difference, locate_patch, tiny_model
from typer.testing import CliRunner

import posable
from posable.animate.driving.smoothing import resampled, smoothed
from posable.animate.footage import open_footage
from posable.cli.app import app

NOSE = np.array([64, 84])
EYE = np.array([44, 56])


def moved(before, after):
    return np.array([locate_patch(before, after, point) - point for point in (NOSE, EYE)])


def turn_by(editor, change):
    """Return how much further the nose goes than the eye when a change is added to an editor's latent.

    A shift of the whole head counts as the camera's, so only this difference can be followed.
    """
    turned = posable.Editor(editor.model, latent=editor.latent + change).image
    return np.subtract(*moved(editor.image, turned))


def test_the_command_turns_one_cat_as_another_turns_and_ignores_the_camera(cats, tmp_path):
    driver = posable.Editor(cats, seed=11)
    start = driver.latent
    change = start.new_tensor(np.load(REPOSITORY / "tests/stored/cats-1-turn.npy"))  # it takes the nose 10 px right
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
    wanted = turn_by(editor, change)
    assert wanted[0] >= 4
    assert np.subtract(*moves[10]) == pytest.approx(wanted, abs=2)


def test_stills_that_jump_are_followed_and_one_without_the_subject_is_left_out(cats, tmp_path):
    driver = posable.Editor(cats, seed=11)
    first = driver.image
    start = driver.latent
    driver.drag([(NOSE, NOSE + np.array([10, 0]))])
    stills = [Image.new("RGB", (192, 192), (70, 110, 150)) for _ in range(2)]
    stills[0].paste(first, (22, 40))
    stills[1].paste(driver.image, (44, 20))
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 256, (24, 24, 3), np.uint8)).resize((192, 192))
    editor = posable.Editor(cats, seed=7)
    with pytest.warns(posable.PoorFitWarning, match="not found in 2 of the 4 frames .* first in frame 2"):
        editor.save_animation(
            tmp_path / "driven.webp", drive=[stills[0], noise, Image.new("RGB", (192, 192)), stills[1]]
        )
    with Image.open(tmp_path / "driven.webp") as driven:
        assert driven.n_frames > 10
        driven.seek(driven.n_frames - 1)
        wanted = turn_by(editor, driver.latent - start)
        assert np.subtract(*moved(editor.image, driven)) == pytest.approx(wanted, abs=2)


def test_a_tilt_is_followed_only_within_the_mask_and_the_sound_is_kept(cats, tmp_path):
    scene = Image.new("RGB", (224, 192), (70, 110, 150))
    scene.paste(posable.Editor(cats, seed=11).image, (48, 32))
    frames = [scene.rotate(angle, Image.Resampling.BICUBIC) for angle in (0, 0, 4, 8, 12, 12, 12)]
    video = write_video_with_tone(tmp_path / "tilt.mp4", frames)
    editor = posable.Editor(cats, seed=7)
    editor.save_animation(tmp_path / "a.mp4", drive=video)
    assert tone_of(tmp_path / "a.mp4") == pytest.approx((440, 0.7), abs=0.05)
    driven = frames_of(tmp_path / "a.mp4")
    assert len(driven) == 18
    first = editor.image
    editor.rotate(roll=12)
    assert difference(driven[-1], editor.image) < 0.3 * difference(first, editor.image)
    editor.undo()
    editor.mask = (0, 0, 128, 48)
    editor.save_animation(tmp_path / "frames", drive=video)
    last = np.asarray(Image.open(max((tmp_path / "frames").iterdir())))
    assert difference(np.asarray(first)[:48], last[:48]) > 5
    assert difference(np.asarray(first)[48:], last[48:]) == 0


def test_smoothing_removes_jitter_without_delay_and_reads_only_a_little_ahead():
    times = np.arange(61) / 30
    noisy = np.sin(np.pi * times) + 0.1 * (-1) ** np.arange(61)
    samples = zip(times, np.c_[noisy, noisy], strict=True)
    rows = smoothed(resampled(samples, 25), np.array([1, 0.01]))
    first = next(rows)
    assert len([*samples]) > 50
    assert first == pytest.approx(noisy[0])
    result = np.array([*smoothed(resampled(zip(times, noisy[:, None], strict=True), 25), np.ones(1))])[:, 0]
    assert np.abs(result - np.sin(np.pi * np.arange(51) / 25))[2:-2].max() < 0.03


def times_of(footage):
    return [shot.time for shot in footage.shots()]


def test_footage_keeps_its_speed_and_its_order(tmp_path):
    frames = [square_at(place) for place in range(12)]
    for name, codec in ("clip.mp4", "libx264"), ("clip.mkv", "libx264"), ("clip.avi", "mpeg4"), ("clip.ts", "libx264"):
        footage = open_footage(video := write_video(tmp_path / name, frames, codec))
        assert times_of(footage) == pytest.approx(np.arange(12) / 10)
        assert (footage.count, footage.frame_rate, footage.seconds) == (12, 10, 1.2)
    assert len(times_of(open_footage(video, 0.45))) == 5
    assert [open_footage(video, seconds).is_cut_short for seconds in (0.45, 2, None)] == [True, False, False]
    (joined := tmp_path / "joined.ts").write_bytes(2 * video.read_bytes())
    assert np.diff(times_of(open_footage(joined))) == pytest.approx(0.1, abs=0.06)
    for name in ("clip.gif", "clip.webp"):
        assert times_of(open_footage(write_animation(tmp_path / name, frames)))[-1] == pytest.approx(0.55)
    (tmp_path / "frames").mkdir()
    for number, frame in enumerate(frames):
        frame.save(tmp_path / f"frames/take{number}.png")
    footage = open_footage(tmp_path / "frames", 2)
    assert times_of(footage)[-1] == pytest.approx(49 / 25)
    assert [Image.fromarray(shot.pixels()) for shot in footage.shots()] == frames


def test_bad_footage_is_refused_and_the_footage_is_never_replaced(tmp_path):
    editor = posable.Editor(tiny_model(levels=3))
    frames = [square_at(place) for place in range(3)]
    (tmp_path / "notes.mp4").write_text("no video")
    for options, message in [
        ({"drive": frames[:1]}, "two frames or more"),
        ({"drive": tmp_path / "missing.mp4"}, "nothing at"),
        ({"drive": tmp_path / "notes.mp4"}, "notes.mp4 is not"),
        ({"drive": frames * 6000}, "600 seconds at most"),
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
