"""Every format holds the frames that it was given, at their times, and the encoder holds none of them."""

import gc
import weakref
import zipfile
from fractions import Fraction
from io import BytesIO

import av
import numpy as np
import pytest
from exports import frames_of
from PIL import Image, ImageSequence
from support import difference, draw_picture

from posable import PosableError
from posable.animate.encoding.encoder import Encoder
from posable.animate.saving import save_frames


def encode(frames, kind, *options):
    encoder = Encoder(kind, *options)
    for frame in frames:
        encoder.add(frame)
    with encoder.finish() as file:
        return file.read()


def decoded(content):
    return [np.asarray(frame.convert("RGB"), int) for frame in ImageSequence.Iterator(Image.open(BytesIO(content)))]


def fur(seed, side=256):
    random = np.random.default_rng(seed)
    shades = random.uniform(0.2, 1, (side, side, 1)) * (220, 160, 110)
    return (shades + random.normal(0, 4, shades.shape)).clip(0, 255).astype(np.uint8)


def grey(level):
    return Image.new("RGB", (32, 32), (level,) * 3)


@pytest.mark.parametrize("suffix", [".gif", ".webp", ".mp4"])
def test_a_moving_and_a_resting_square_come_back_frame_for_frame(suffix, tmp_path):
    frames = [grey(100) for _ in range(6)]
    for frame, left in zip(frames, (1, 1, 7, 7, 7, 19), strict=True):
        frame.paste((250, 250, 250), (left, 5, left + 9, 14))
    save_frames(path := tmp_path / f"a{suffix}", frames)
    assert max(difference(*pair) for pair in zip(frames_of(path), frames, strict=True)) < 2


@pytest.mark.parametrize("kind", ["GIF", "WEBP", "MP4", "ZIP"])
def test_the_encoder_lets_go_of_its_frames(kind):
    encoder, alive = Encoder(kind), weakref.WeakValueDictionary()
    for level in range(20):
        encoder.add(alive.setdefault(level, grey(level)))
    gc.collect()
    assert len(alive) <= 2
    encoder.finish().close()


@pytest.mark.parametrize("suffix", [".gif", ".webp", ".mp4"])
def test_frames_keep_their_own_times(suffix, tmp_path):
    times = [0, 0.1, 0.14, 0.5]
    save_frames(path := tmp_path / f"a{suffix}", [(grey(50 * n), time) for n, time in enumerate(times)])
    if suffix == ".mp4":
        with av.open(path) as container:
            found = [frame.time for frame in container.decode(video=0)]
    else:
        lengths = [frame.convert("RGB").info["duration"] for frame in ImageSequence.Iterator(Image.open(path))]
        found = np.cumsum([0, *lengths[:-1]]) / 1000
    assert found == pytest.approx(times)


@pytest.mark.parametrize("delay", [0, 0.3])
def test_an_mp4_takes_its_sound_in_time_and_for_as_long_as_its_frames(delay, tmp_path):
    with av.open(source := tmp_path / "source.mkv", "w") as container:
        video = container.add_stream("mpeg4", 10, width=32, height=32)
        audio = container.add_stream("pcm_s16le", 22050, layout="mono")
        container.mux([*video.encode(av.VideoFrame.from_image(grey(9))), *video.encode()])
        tone = (12000 * np.sin(2 * np.pi * 440 * np.arange(3 * 22050) / 22050)).astype(np.int16)
        sound = av.AudioFrame.from_ndarray(tone[None], "s16", "mono")
        sound.sample_rate, sound.pts = 22050, round(delay * 22050)
        container.mux([*audio.encode(sound), *audio.encode()])
    rate = Fraction(30000, 1001)
    with av.open(BytesIO(encode(map(grey, range(30)), "MP4", rate, source))) as container:
        assert container.streams.video[0].average_rate == rate
        samples = np.concatenate([frame.to_ndarray()[0] for frame in container.decode(audio=0)])
    assert len(samples) / 48000 == pytest.approx(1, abs=0.03)
    assert np.argmax(np.abs(samples) > 0.1) / 48000 == pytest.approx(delay, abs=0.01)
    assert np.abs(np.fft.rfft(samples[:48000])).argmax() == 440


def test_an_mp4_is_tagged_bt709_with_its_index_first():
    colour = 220, 40, 90
    content = encode([Image.new("RGB", (33, 32), colour)] * 2, "MP4")
    assert content.index(b"moov") < content.index(b"mdat")
    with av.open(BytesIO(content)) as container:
        planes = next(container.decode(video=0)).planes
        codec = container.streams.video[0].codec_context
        assert (codec.colorspace, codec.color_primaries, codec.color_trc, codec.color_range) == (1, 1, 1, 1)
    red, _, blue = signal = np.divide(colour, 255)
    luma = signal @ (0.2126, 0.7152, 0.0722)
    right = 16 + 219 * luma, 128 + 224 * (blue - luma) / 1.8556, 128 + 224 * (red - luma) / 1.5748
    assert [bytes(plane)[0] for plane in planes] == pytest.approx(right, abs=1.5)


def test_png_frames_are_exact_and_replace_only_an_earlier_animation(tmp_path):
    frames = [*map(draw_picture, range(3))]
    save_frames(tmp_path / "a.zip", frames)
    with zipfile.ZipFile(tmp_path / "a.zip") as archive:
        assert np.array_equal([Image.open(archive.open(name)) for name in archive.namelist()], frames)
    save_frames(folder := tmp_path / "frames", frames)
    save_frames(folder, frames[1:])
    assert np.array_equal([Image.open(file) for file in sorted(folder.iterdir())], frames[1:])
    grey(1).save(folder / "frame00001.png")
    with pytest.raises(PosableError, match="did not write"):
        save_frames(folder, frames)
    assert np.array_equal(Image.open(folder / "frame00000.png"), frames[1])


def test_a_small_eye_keeps_its_colour_and_a_still_background_is_stored_once():
    frames = np.stack([fur(0)] * 10)
    for number, frame in enumerate(frames):
        frame[100:104, 5 * number : 5 * number + 4] = 60, 190, 80
    images = [*map(Image.fromarray, frames)]
    content = encode(images, "GIF")
    assert np.abs(np.array(decoded(content)) - frames).max() < 20
    assert len(content) < 1.1 * len(encode(images[:1], "GIF"))


def test_a_slow_fade_is_not_lost_in_steps_too_small_to_store():
    assert abs(decoded(encode(map(grey, range(100, 141, 2)), "GIF"))[-1].mean() - 140) <= 3


def test_a_gif_that_would_be_too_large_is_scaled_down(monkeypatch):
    monkeypatch.setattr("posable.animate.encoding.gif.BYTES_PER_SECOND", 100_000)
    content = encode([Image.fromarray(fur(seed)) for seed in range(4)], "GIF", 2)
    assert 100_000 < len(content) <= 200_000
    assert len(decoded(content)) == 4
