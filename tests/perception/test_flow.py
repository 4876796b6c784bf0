import numpy as np
from PIL import Image

from posable.perception.flow import PointTracker, dis_flow, log_expansion, sample

TEXTURE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (40, 40), np.uint8)).resize((256, 256))


def test_points_are_followed_through_a_long_slide():
    frames = [TEXTURE.crop((60 - 3 * n, 60 + n, 188 - 3 * n, 188 + n)) for n in range(11)]
    points = np.array([[0.3, 0.5], [0.5, 0.7]])
    flow = [*map(PointTracker(frames[0]).follow, frames[1:])][-1]
    np.testing.assert_allclose(sample(flow, points) * 128, [[30, -10]] * 2, atol=0.5)


def test_points_are_followed_through_a_turn():
    frames = [TEXTURE.rotate(angle, Image.Resampling.BICUBIC).crop((64, 64, 192, 192)) for angle in range(0, 91, 10)]
    flow = [*map(PointTracker(frames[0]).follow, frames[1:])][-1]
    np.testing.assert_allclose(sample(flow, np.array([[0.75, 0.5]])), [[-0.25, -0.25]], atol=0.005)


def test_flow_and_expansion_of_a_wide_picture():
    before = TEXTURE.crop((20, 80, 220, 180))
    after = before.resize(before.size, box=(10, 5, 190, 95))
    flow, places = dis_flow(before, after), np.array([[0.3, 0.2], [0.6, 0.3]])
    np.testing.assert_allclose(sample(flow, places), (places - (0.5, 0.25)) / 9, atol=0.002)
    np.testing.assert_allclose(np.exp(sample(log_expansion(flow), places)), 10 / 9, atol=0.02)
