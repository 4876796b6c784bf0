"""One edit, made on every frame of a video, and on every subject of a photo."""

import gc
import stat
import weakref
from dataclasses import replace

import numpy as np
import pytest
from clips import tone_of, write_animation, write_video, write_video_with_tone
from PIL import Image
from support import difference, locate_patch, run_cli_here

import posable
from posable.animate.footage import open_clip
from posable.animate.video.carrying import CarriedChange
from posable.animate.video.editing import EditedVideo
from posable.photo import inversion, paste_back
from posable.photo.change import Change
from posable.subject.crop import Crop
from posable.subject.fields import Field
from posable.subject.frame import Frame

NOSE = np.array([64, 84])


@pytest.fixture(autouse=True)
def short_fits(monkeypatch):
    monkeypatch.setattr(inversion, "_STEPS", 4)


@pytest.fixture(scope="module")
def dragged(cats):
    editor = posable.Editor(cats, seed=7)
    editor.drag([(NOSE, NOSE + np.array([8, 0]))])
    return editor


def scene_with(cats, *placed, size=(256, 192)):
    scene = Image.new("RGB", size, (70, 110, 150))
    for seed, corner, side in placed:
        scene.paste(posable.Editor(cats, seed).image.resize((side, side)), corner)
    return scene


def frames_in(path):
    return [Image.fromarray(shot.pixels()) for shot in open_clip(path).shots()]


def nose_move(before, after, corner, side=128):
    nose = np.add(corner, NOSE * side // 128)
    return (locate_patch(before, after, nose) - nose) * 128 / side


def test_the_command_edits_a_moving_cat_steadily_and_keeps_the_sound(cats, dragged, tmp_path):
    corners = [(30 + 3 * number, 40 - number) for number in range(14)]
    frames = [scene_with(cats), *(scene_with(cats, (11, corner, 128)) for corner in corners)]
    video = write_video_with_tone(tmp_path / "cat.mov", frames, rate=12)
    video.chmod(0o600)
    dragged.save_session(session := tmp_path / "edit.posable")
    result = run_cli_here("apply", session, video, "--out", tmp_path / "out")
    assert result.stdout.startswith("wrote 1 of 1 videos")
    assert "1 of the frames of cat.mov" in result.stderr
    assert [file.name for file in (tmp_path / "out").iterdir()] == ["cat.mp4"]
    output = tmp_path / "out/cat.mp4"
    assert stat.S_IMODE(output.stat().st_mode) == 0o600
    assert tone_of(output) == pytest.approx((440, 15 / 12), abs=0.05)
    assert [shot.time for shot in open_clip(output).shots()] == pytest.approx(np.arange(15) / 12, abs=1e-3)
    edited = frames_in(output)[1:]
    moves = np.array([*map(nose_move, frames[1:], edited, corners)])
    assert moves.mean(0) == pytest.approx((8, 0), abs=3)
    assert np.ptp(moves, axis=0).max() <= 2
    heads = [frame.crop((x + 24, y + 24, x + 104, y + 104)) for frame, (x, y) in zip(edited, corners, strict=True)]
    change = difference(heads[0], frames[1].crop((54, 64, 134, 144)))
    assert max(map(difference, heads, heads[1:])) < 0.25 * change
    assert posable.apply(session, video, tmp_path / "out")[0].was_finished


def test_a_new_look_follows_its_cat_and_few_frames_are_held(cats, tmp_path):
    editor = posable.Editor(cats, seed=7)
    editor.new_look(3)
    frames = [scene_with(cats, (11, (10 + number, 30), 128)) for number in range(30)]
    footage = open_clip(write_animation(tmp_path / "cat.webp", frames))
    read = []

    def shots():
        for shot in footage.shots():
            read.append(weakref.ref(pixels := shot.pixels()))
            yield shot._replace(pixels=lambda pixels=pixels: pixels)

    video = EditedVideo(editor.session, replace(footage, shots=shots))
    colours = []
    for number, (frame, _) in enumerate(video.frames()):
        assert len(read) - number <= 12
        assert difference(*(each.crop((230, 0, 256, 192)) for each in (frame, frames[number]))) == 0
        box = 50 + number, 70, 98 + number, 118
        colours.append(np.mean(frame.crop(box), (0, 1)) - np.mean(frames[number].crop(box), (0, 1)))
        if number == 28:
            gc.collect()
            assert sum(each() is not None for each in read) <= 15
    assert np.abs(colours).max(1).min() > 8
    assert np.abs(np.diff(colours, axis=0)).max() < 1.5


def test_paint_goes_with_its_part_and_fades_where_that_has_changed(cats):
    first = np.asarray(posable.Editor(cats, 11).image)
    crop = Crop(Frame(0, 0, 128, 128))
    paint = np.zeros((128, 128, 4), np.float32)
    paint[50:62, 38:50] = paint[80:92, 58:70] = 1
    carried = CarriedChange(Change(None, paint=Field(paint, crop.box)), first, crop)
    later = np.roll(first, 5, axis=1)
    later[74:98, 57:81] = np.random.default_rng(0).integers(0, 256, (6, 6, 1)).repeat(4, 0).repeat(4, 1)
    for _ in range(8):
        opacity = carried.on(later, crop).paint.values[..., 3]
    assert opacity[52:60, 45:53].min() > 0.9
    assert opacity[52:60, 36:41].max() < 0.1
    assert opacity[76:96].max() < 0.1


def test_a_video_is_never_replaced_and_one_without_a_subject_or_cut_short_writes_nothing(cats, dragged, tmp_path):
    video = write_video(tmp_path / "wall.mp4", [scene_with(cats)] * 30, movflags="faststart")
    content = video.read_bytes()
    assert "never replaced" in posable.apply(dragged, video, tmp_path, overwrite=True)[0].problem
    assert video.read_bytes() == content
    write_video(video, [scene_with(cats)] * 2)
    assert "No subject like the model's own" in posable.apply(dragged, video, tmp_path / "out")[0].problem
    video.write_bytes(content[: content.index(b"mdat") + 20])
    assert "damaged or cut short" in posable.apply(dragged, video, tmp_path / "out")[0].problem
    assert not list(tmp_path.glob("out/*"))


def test_every_subject_of_a_photo_is_edited_unless_only_the_largest_is_asked_for(cats, dragged, tmp_path):
    placed = (11, (20, 30), 192), (12, (300, 60), 128)
    (tmp_path / "photos").mkdir()
    (scene := scene_with(cats, *placed, size=(480, 256))).save(tmp_path / "photos/two.png")
    for largest, expected in (False, [8, 8]), (True, [8, 0]):
        (result,) = posable.apply(dragged, tmp_path / "photos", tmp_path / "out", largest=largest)
        moves = [nose_move(scene, Image.open(result.output), corner, side)[0] for _, corner, side in placed]
        assert moves == pytest.approx(expected, abs=3)
        assert not result.stopped_short


def test_an_edit_that_would_tear_a_photo_is_reported(cats, tmp_path):
    editor = posable.Editor(posable.load(), seed=7)
    before = editor.latent
    editor.rotate(yaw=-5)
    np.save(tmp_path / "turn.npy", (editor.latent - before)[0].numpy())
    editor.undo()
    editor.add_slider("Far", direction=tmp_path / "turn.npy")
    editor.set_slider("Far", 9)
    (tmp_path / "photos").mkdir()
    scene_with(cats, (11, (60, 30), 128)).save(tmp_path / "photos/cat.png")
    editor.save_session(session := tmp_path / "edit.posable")
    result = run_cli_here("apply", session, tmp_path / "photos", "--out", tmp_path / "out", "--largest")
    assert "in cat.png the edit stopped short" in result.stderr


def test_a_likely_flaw_is_reported_for_a_video_as_for_a_photo(cats, dragged, tmp_path, monkeypatch):
    monkeypatch.setattr(paste_back, "smearing", lambda change: 2)
    (tmp_path / "photos").mkdir()
    (scene := scene_with(cats, (11, (60, 30), 128))).save(tmp_path / "photos/cat.png")
    for source in tmp_path / "photos", write_video(tmp_path / "cat.mp4", [scene] * 2):
        assert "smeared" in posable.apply(dragged, source, tmp_path / "out", largest=True)[0].flaw
