import importlib.util
import shutil
import struct
from contextlib import closing
from fractions import Fraction

import av
import numpy as np
import pytest
from clips import read_all, square_at, write_animation, write_tar, write_video
from PIL import Image
from support import SHARED, difference, needs_shared, write_pictures

import posable
from posable.core.extras import install_command
from posable.data import frames as frames_module
from posable.data.frames import describe_thinning
from posable.data.sources import open_source

MOVING = [square_at(place) for place in range(5)]
CODECS = {"mp4": "libx264", "mov": "mpeg4", "mkv": "ffv1", "webm": "libvpx", "avi": "mpeg4", "ts": "libx264"}


def assert_shows(pictures, expected, tolerance=4):
    assert len(pictures) == len(expected)
    for picture, image in zip(pictures.values(), expected, strict=True):
        assert difference(picture, image) < tolerance


@pytest.mark.parametrize("suffix", CODECS)
def test_a_video_gives_each_distinct_frame_once(suffix, tmp_path):
    held_and_looped = [frame for frame in MOVING + MOVING[::-1] for _ in range(3)]
    video = write_video(tmp_path / f"clip.{suffix}", held_and_looped, CODECS[suffix]).rename(tmp_path / "clip")
    pictures, found, clips = read_all(video)
    assert_shows(pictures, MOVING)
    assert ([*pictures][:2], found.skipped) == (["clip#000000", "clip#000003"], [])
    assert describe_thinning(clips) == "kept 5 of 30 frames of clip; the others are near-duplicates"


def test_noise_is_no_change_but_a_small_or_slow_movement_is(tmp_path):
    random = np.random.default_rng(0)
    frames = []
    for left in [100] * 10 + list(range(100, 140)):
        pixels = random.normal(100, 6, (240, 320, 3))
        pixels[100:116, left : left + 16] = 230  # a third of a percent of the picture
        frames.append(Image.fromarray(pixels.astype(np.uint8)))
    numbers = [int(name[-6:]) for name in read_all(write_video(tmp_path / "a.mkv", frames, "ffv1"))[0]]
    assert numbers[1] > 10
    assert 4 <= len(numbers) <= 20


@pytest.mark.parametrize("suffix", ["gif", "png", "webp", "avif"])
def test_an_animation_gives_its_frames(suffix, tmp_path):
    animation = write_animation(tmp_path / f"loop.{suffix}", MOVING + MOVING[3:0:-1])
    assert_shows(read_all(animation)[0], MOVING, 4 if suffix == "avif" else 1e-9)
    assert_shows(read_all(tmp_path, unpack=False)[0], MOVING[:1])


@pytest.mark.parametrize(
    "matrix", [(0, 1, -1, 0), (0, -1, 1, 0), (-1, 0, 0, -1), (-1, 0, 0, 1), (1, 0, 0, -1), (0, 1, 1, 0), (0, -1, -1, 0)]
)
def test_frames_are_turned_by_the_display_matrix(matrix, tmp_path):
    def packed(a, b, c, d):
        return struct.pack(">9i", a << 16, b << 16, 0, c << 16, d << 16, 0, 0, 0, 1 << 30)

    video = write_video(tmp_path / "phone.mp4", MOVING[:1])
    before, found, after = video.read_bytes().rpartition(packed(1, 0, 0, 1))  # the track's follows the movie's
    assert found
    video.write_bytes(before + packed(*matrix) + after)
    # The standard's definition: the point (x, y) is shown at (a x + c y, b x + d y).
    y, x = np.indices((48, 64))
    shown_x, shown_y = (each - each.min() for each in (matrix[0] * x + matrix[2] * y, matrix[1] * x + matrix[3] * y))
    expected = np.zeros((shown_y.max() + 1, shown_x.max() + 1, 3))
    expected[shown_y, shown_x] = MOVING[0]
    assert_shows(read_all(video)[0], [expected])


def test_wide_pixels_and_the_colour_matrix_are_applied(tmp_path):
    with av.open(str(tmp_path / "hd.mp4"), "w") as container:
        stream = container.add_stream("libx264", 10, width=32, height=32)
        stream.codec_context.sample_aspect_ratio = Fraction(2)
        stream.codec_context.colorspace = 1  # BT.709, in which pure green is Y 173, U 42 and V 26
        planes = np.repeat(np.uint8([173, 42, 26]), [1024, 256, 256]).reshape(48, 32)
        container.mux(stream.encode(av.VideoFrame.from_ndarray(planes, format="yuv420p")) + stream.encode())
    assert_shows(read_all(tmp_path)[0], [Image.new("RGB", (64, 32), (0, 255, 0))], 2)


@needs_shared
def test_the_reported_video_and_tar():
    pictures, _, (clip,) = read_all(SHARED / "reported/phone-sideways.mp4")
    assert ({picture.shape for picture in pictures.values()}, clip.frames) == ({(128, 192, 3)}, 75)
    assert len(read_all(SHARED / "reported/pictures.tar.gz")[0]) == 4


def test_clips_are_the_same_in_a_folder_a_zip_and_a_tar(tmp_path):
    folder = write_pictures(tmp_path / "set", 2)
    write_video(folder / "a.mp4", MOVING)
    write_animation(folder / "b.gif", MOVING[:3])
    pictures, found, clips = read_all(folder)
    assert (len(pictures), describe_thinning(clips)) == (10, "kept 8 of 8 frames of 2 videos and animations")
    for kind in ("zip", "tar", "gztar"):
        packed, packed_found, _ = read_all(shutil.make_archive(tmp_path / "packed", kind, folder))
        np.testing.assert_equal(packed, pictures)
        assert packed_found.fingerprint == found.fingerprint


def test_a_run_keeps_its_frames_if_thinning_would_choose_others(tmp_path, monkeypatch):
    video = write_video(tmp_path / "a.mp4", [frame for frame in MOVING for _ in range(2)])
    _, found, _ = read_all(video)
    used = {found.digests[start : start + 8].hex() for start in range(0, len(found.digests), 8)}
    monkeypatch.setattr(frames_module, "_LEAST_CHANGE", 0)
    assert len(read_all(video)[0]) == 10
    assert read_all(video, used)[1].fingerprint == found.fingerprint


def test_a_cut_video_gives_its_sound_frames_and_is_reported(tmp_path):
    frames = [square_at(place) for place in range(28)]
    video = write_video(tmp_path / "cut.mkv", frames, "ffv1", rate=5)
    video.write_bytes(video.read_bytes()[: video.stat().st_size * 2 // 3])
    pictures, found, _ = read_all(video)
    assert 5 < len(pictures) < 28
    assert_shows(pictures, frames[: len(pictures)])
    assert "cut.mkv: it is damaged or cut short" in found.skipped[0].reason


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "avi", "gif"])
def test_any_damage_is_explained(suffix, tmp_path):
    path = tmp_path / f"clip.{suffix}"
    whole = (write_animation(path, MOVING) if suffix == "gif" else write_video(path, MOVING, "mpeg4")).read_bytes()
    random = np.random.default_rng(0)
    for _ in range(12):
        content = np.frombuffer(whole, np.uint8).copy()
        content[random.integers(12, len(content), 6)] = 0xFF
        path.write_bytes(content[: random.integers(len(content) // 2, 2 * len(content))])
        pictures, found, _ = read_all(tmp_path)
        assert pictures or found.skipped
        assert all(skipped.reason.startswith(path.name) and "\n" not in skipped.reason for skipped in found.skipped)


def test_a_video_with_no_index_is_refused_by_name(tmp_path):
    video = write_video(tmp_path / "cut.mp4", MOVING)
    video.write_bytes(video.read_bytes()[:600])
    with pytest.raises(posable.PosableError, match=r"Cannot read .*cut\.mp4: it is damaged or cut short"):
        open_source(video)


def test_a_playlist_is_not_followed(tmp_path):
    write_video(tmp_path / "private.mp4", MOVING)
    listing = b"ffconcat version 1.0\nfile private.mp4\n"
    pictures, found, _ = read_all(write_tar(tmp_path / "set.tar", [("list.mp4", listing)]))
    assert (pictures, len(found.skipped)) == ({}, 1)


def test_without_pyav_videos_are_skipped_with_the_way_out(tmp_path, monkeypatch):
    video = write_video(write_pictures(tmp_path, 1) / "a.mp4", MOVING)
    find_spec = importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None if name == "av" else find_spec(name))
    (skipped,) = read_all(tmp_path)[1].skipped
    assert skipped.reason == f"a.mp4: it is a video; to read those, run: {install_command('av')}"
    with closing(open_source(tmp_path)) as source:
        assert not source.has_unpacked  # so a run that begins now still resumes once PyAV is there
    with pytest.raises(posable.PosableError, match="pip install av"):
        open_source(video)


def test_a_title_that_is_not_utf_8_does_not_stop_a_video(tmp_path):
    def entitle(stream):
        stream.container.metadata["title"] = "caf?"

    clip = write_video(tmp_path / "old.avi", [square_at(0), square_at(3)], "mpeg4", entitle)
    assert b"caf?" in clip.read_bytes()
    clip.write_bytes(clip.read_bytes().replace(b"caf?", "café".encode("latin-1")))
    assert len(read_all(clip)[0]) == 2
