"""The colours and the size of GIFs."""

from io import BytesIO

import numpy as np
from PIL import Image, ImageSequence

from posable.edit.gif import gif_bytes


def decoded(content):
    return [np.asarray(frame.convert("RGB"), int) for frame in ImageSequence.Iterator(Image.open(BytesIO(content)))]


def fur(seed, side=256):
    random = np.random.default_rng(seed)
    shades = random.uniform(0.2, 1, (side, side, 1)) * (220, 160, 110)
    return (shades + random.normal(0, 4, shades.shape)).clip(0, 255).astype(np.uint8)


def test_a_small_eye_keeps_its_colour_and_a_still_background_is_stored_once():
    frames = np.stack([fur(0)] * 10)
    for number, frame in enumerate(frames):
        frame[100:104, 5 * number : 5 * number + 4] = 60, 190, 80
    images = [*map(Image.fromarray, frames)]
    content = gif_bytes(images, 25)
    assert np.abs(np.array(decoded(content)) - frames).max() < 20
    assert len(content) < 1.1 * len(gif_bytes(images[:1], 25))


def test_a_slow_fade_is_not_lost_in_steps_too_small_to_store():
    frames = [Image.new("RGB", (8, 8), (level,) * 3) for level in range(100, 141, 2)]
    assert abs(decoded(gif_bytes(frames, 25))[-1].mean() - 140) <= 3


def test_a_gif_that_would_be_too_large_is_scaled_down(monkeypatch):
    monkeypatch.setattr("posable.edit.gif.BYTES_PER_SECOND", 100_000)
    content = gif_bytes([Image.fromarray(fur(seed)) for seed in range(4)], 2)
    assert 100_000 < len(content) <= 200_000
    assert len(decoded(content)) == 4
