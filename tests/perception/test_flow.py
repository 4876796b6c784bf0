import numpy as np
from PIL import Image

from posable.perception.flow import PointTracker


def test_points_are_followed_through_a_long_slide():
    texture = Image.fromarray(np.random.default_rng(0).integers(0, 256, (40, 40), np.uint8))
    texture = texture.resize((256, 256), Image.Resampling.BICUBIC)
    frames = [texture.crop((60 - 3 * n, 60 + n, 188 - 3 * n, 188 + n)) for n in range(11)]
    points = np.array([[0.3, 0.5], [0.5, 0.7]])
    tracker = PointTracker(frames[0], points)
    found = [tracker.find(frame) for frame in frames[1:]][-1]
    np.testing.assert_allclose((found - points) * 128, [[30, -10]] * 2, atol=0.5)
