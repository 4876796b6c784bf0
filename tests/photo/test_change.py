"""Splitting an edit's picture into motion and colour."""

import numpy as np

from posable.photo.change import LayerPictures, change_between


def test_pixels_that_happen_to_keep_their_value_move_with_the_rest_and_none_moves_outside_the_area():
    fitted = np.random.default_rng(0).uniform(0, 255, (64, 64, 3)).astype(np.float32)
    fitted[20:40] = 255
    posed = np.roll(fitted, 3, axis=1)
    flow = np.tile(np.float32([-3, 0]), (64, 64, 1))
    area = np.zeros((64, 64, 1), bool)
    area[:, :48] = True
    change = change_between(fitted, [LayerPictures(posed, posed, area, flow)])
    assert (change.flow[:, :48] == (-3, 0)).all()
    assert not change.flow[:, 48:].any() and not change.colour[:, 48:].any()


def test_what_comes_into_view_is_the_models_picture_in_the_photos_colours():
    fitted = np.full((128, 128, 3), 100, np.float32)
    photo = fitted + np.float32([30, 0, -20])
    photo[62:66, 62:66] = 0  # a detail that the new part covers
    posed = fitted.copy()
    posed[56:72, 56:72] = 200
    look = LayerPictures(posed, posed, np.ones((128, 128, 1), bool), np.zeros((128, 128, 2), np.float32))
    result = photo + change_between(fitted, [look], photo).colour
    assert np.abs(result[60:68, 60:68] - (230, 200, 180)).max() < 8
    assert np.array_equal(result[:30], photo[:30])
