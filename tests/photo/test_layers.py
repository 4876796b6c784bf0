"""Composing a photo's layers, filling in what they uncover, and painting over them, on drawn scenes."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from posable.photo.change import Change
from posable.photo.compositing import composite
from posable.photo.flaws import bending, covering, smearing
from posable.photo.layers import grid_around, layers_of
from posable.photo.painting import Painter, Pictures
from posable.photo.worn import worn_lines
from posable.subject.crop import Crop
from posable.subject.fields import Field
from posable.subject.frame import Frame

CROP = Crop(Frame(64, 64, 192, 192))  # its grid is the 256 px scene's own
BOX, _ = grid_around(CROP)
Y, X = np.mgrid[:256, :256]
HEAD = np.hypot(X - 128, Y - 120) < 40
CORE = Field.around((np.hypot(X - 128, Y - 120) < 32)[64:192, 64:192].astype(np.float32))
SKIN = (220, 160, 130)


def layers(pixels, head=HEAD, body=HEAD):
    return layers_of(pixels, np.ones((256, 256), bool), Field(np.float32(head), BOX), np.float32(body), CORE)


def shifted(pixels, parts, across, down=0, crop=CROP, **options):
    flow = np.full((256, 256, 2), (-across / 128, -down / 128), np.float32)
    return composite(pixels, crop, Change(parts, Field(flow, BOX)), **options)


def scene(background):
    return np.where(HEAD[..., None], SKIN, background[..., None]).astype(np.uint8)


@pytest.mark.parametrize("slope", [0, 1, -0.58])
def test_the_background_stays_and_its_lines_go_on_straight_where_the_head_was(slope):
    stripes = 120 + 80 * np.sin((Y + slope * X) / 5)
    pixels = scene(stripes)
    result = shifted(pixels, layers(pixels), 10)
    was, now = (np.hypot(X - centre, Y - 120) for centre in (128, 138))
    assert (result[now < 39] == SKIN).all()
    assert np.array_equal(result[np.minimum(was, now) > 44], pixels[np.minimum(was, now) > 44])
    uncovered = HEAD & (now > 44)
    assert np.median(np.abs(result[..., 0] - stripes)[uncovered]) < 15


@pytest.mark.parametrize("background, whisker", [(40, 230), (220, 60)])
def test_whiskers_go_with_the_head_and_a_line_of_the_background_stays(background, whisker):
    pixels = scene(np.full((256, 256), background))
    pixels[120, 168:200] = pixels[100, :94] = whisker
    result = shifted(pixels, layers(pixels), 0, 12).astype(int)
    assert np.abs(result[132, 172:200] - whisker).max() < 3
    assert np.abs(result[120, 172:200] - background).max() < 3
    assert np.array_equal(result[95:120, :80], pixels[95:120, :80])


def test_a_cord_that_hangs_from_behind_the_head_to_the_shoulder_stays():
    body = HEAD | (Y > 230) | ((np.abs(X - 128) < 15) & (Y > 120))
    pixels = np.where(body[..., None], SKIN, 200).astype(np.uint8)
    pixels[148:231, 158] = 60
    assert (shifted(pixels, layers(pixels, body=body), -8)[160:225, 158] == 60).all()


def test_a_soft_outline_leaves_no_ghost_after_a_short_move():
    def soft_head(centre):
        return (200 - 150 * ((43.5 - np.hypot(X - centre, Y - 120)) / 4).clip(0, 1))[..., None].repeat(3, 2).round()

    pixels = soft_head(128).astype(np.uint8)
    assert np.abs(shifted(pixels, layers(pixels), 3) - soft_head(131)).max() < 15


def test_hair_that_hangs_below_the_face_rests_on_the_shoulders():
    hair = (np.abs(X - 160) < 8) & (Y > 120) & (Y < 200)
    body = HEAD | hair | (Y > 190) | ((np.abs(X - 128) < 15) & (Y > 120))
    parts = layers(np.where(body[..., None], SKIN, 0).astype(np.uint8), HEAD | hair, body)
    following = parts.following.values * parts.moving.values
    assert following[110:145, 155:165].min() > 0.99
    assert not following[195:].any()


def test_a_gap_that_is_filled_from_unlike_sides_has_no_hard_step():
    pixels = scene(128 + 100 * np.sin(3 * np.arctan2(Y - 120, X - 128)))
    result = shifted(pixels, layers(pixels), 60)[..., 0].astype(int)
    inner = np.hypot(X - 120, Y - 120) < 22
    assert np.ptp(result[inner]) > 150
    assert max(np.abs(np.diff(result, axis=axis, prepend=0))[inner].max() for axis in (0, 1)) < 100


def test_a_gap_keeps_the_grain_of_the_background_where_its_fills_meet():
    grain = np.random.default_rng(0).normal(0, 12, (256, 256))
    pixels = scene(128 + 60 * np.sin(3 * np.arctan2(Y - 120, X - 128)) + grain)
    parts = layers(pixels)
    result = np.float32(shifted(pixels, parts, 60)[..., 0])
    detail = result - cv2.GaussianBlur(result, (0, 0), 1)
    at_seams = (parts.seams.values > 0.9) & (np.hypot(X - 120, Y - 120) < 22)
    assert detail[at_seams].std() == pytest.approx(detail[:40].std(), rel=0.3)


def test_a_hand_in_front_stays_and_leaves_no_copy_on_the_face():
    hand = (np.abs(X - 120) < 8) & (Y > 115)
    pixels = scene(np.full((256, 256), 60))
    pixels[hand] = (0, 0, 255)
    result = shifted(pixels, layers(pixels, HEAD & ~hand, HEAD | hand), 12)
    assert np.array_equal(result[hand & (Y < 156)], pixels[hand & (Y < 156)])
    assert np.abs(result[120:145, 131:150].astype(int) - SKIN).max() < 12


@pytest.mark.parametrize("colour", [SKIN, (20, 20, 90)])
def test_a_neck_or_a_collar_bends_with_the_head_and_leaves_no_stump(colour):
    neck = (np.abs(X - 128) < 20) & (Y > 120) & ~HEAD
    pixels = scene(np.full((256, 256), 250))
    pixels[neck] = colour
    parts = layers(pixels, HEAD, HEAD | neck)
    assert parts.plain[168, 128] == pytest.approx(float(colour == SKIN), abs=0.01)
    flow = np.float32([-10 / 128, 0]) * parts.following.values[..., None]
    result = composite(pixels, CROP, Change(parts, Field(flow, BOX)), fast=True)
    is_subject = result[158:200, :, 0] < 235
    assert (np.abs(np.diff(is_subject.astype(int))).sum(1) == 2).all()  # one piece in each row
    lefts = is_subject.argmax(1)
    assert lefts[0] > 116 and lefts[-1] == 109 and np.abs(np.diff(lefts)).max() <= 2


@given(st.integers(-6, 6), st.integers(-6, 6), st.sampled_from([0, 90, 180, -90]))
def test_an_even_flow_shifts_the_head_by_just_that_much_along_the_crops_own_axes(across, down, angle):
    pixels = np.random.default_rng(0).integers(0, 256, (256, 256, 3), np.uint8)
    crop = CROP._replace(angle=angle)
    x, y = np.round(crop.matrix[:, :2] @ (across, down) / 128).astype(int)
    result = shifted(pixels, layers(pixels), across, down, crop)
    assert np.array_equal(result[120 + y : 136 + y, 120 + x : 136 + x], pixels[120:136, 120:136])


@given(st.floats(-9, 9), st.floats(-9, 9), st.sampled_from([np.uint8, np.uint16]), st.booleans())
def test_alpha_moves_with_the_colours_and_hidden_colour_leaves_no_fringe(across, down, dtype, fast):
    white = np.iinfo(dtype).max
    pixels = np.where(HEAD[..., None], (white, 0, 0, white), (0, white, 0, 0)).astype(dtype)
    moved = shifted(pixels, layers(scene(0 * X)), across, down, fast=fast)
    rows, columns = np.nonzero(moved[..., 3] > white / 2)
    assert (columns.mean(), rows.mean()) == pytest.approx((128 + across, 120 + down), abs=0.6)
    assert (moved[moved[..., 3] > 0][:, :3] == (white, 0, 0)).all()


@given(st.floats(-180, 180), st.floats(20, 200))
def test_a_turned_crop_cuts_what_its_points_say(angle, side):
    crop = Crop(Frame.around(np.array([128, 128]), np.full(2, side * 0.8)), angle)
    cut = crop.cut(np.dstack([X, Y, X]).astype(np.uint8), (32, 32))
    assert cut[8, 24, :2] + 0.5 == pytest.approx(crop.to_pixels(np.array([24.5, 8.5]) / 32), abs=1.5)


def moved_by(parts, across):
    flow = np.dstack([parts.following.values * (-across / 128), np.zeros((256, 256), np.float32)])
    return Change(parts, Field(flow, BOX))


def test_only_a_long_move_before_a_busy_background_counts_as_smearing():
    blotches = cv2.resize(np.random.default_rng(0).uniform(0, 255, (40, 40)), (256, 256))
    busy, plain = layers(scene(blotches)), layers(scene(X / 2))
    assert smearing(moved_by(busy, 20)) > 1 > smearing(moved_by(busy, 1))
    assert smearing(moved_by(plain, 20)) == 0


def test_only_a_long_move_of_a_head_on_a_body_counts_as_bending():
    pixels = scene(np.full((256, 256), 60))
    on_body = layers(pixels, body=HEAD | (Y > 140))
    assert bending(moved_by(on_body, 25)) > 1 > bending(moved_by(on_body, 5))
    assert bending(moved_by(layers(pixels), 25)) == 0


def test_a_frame_that_crosses_an_eye_is_worn_all_along_and_covers_only_what_moves_there():
    eye = np.hypot((X - 100) / 2, Y - 100) < 4
    frame = np.abs(np.maximum(np.abs(X - 140) - 80, np.abs(Y - 117) - 20)) < 2
    fitted = np.where(eye, 3, 5).astype(np.float32)
    worn = worn_lines(np.where(frame, 3, fitted), fitted, fitted, np.ones((256, 256), np.float32))
    assert worn[97, 64:216].min() > 0.9
    assert not worn_lines(fitted, fitted, fitted, np.ones((256, 256), np.float32)).any()
    lid, lip = (np.dstack([0 * X, 0.03 * (np.hypot(X - 100, Y - y) < 10)]).astype(np.float32) for y in (100, 200))
    assert covering(Field.around(lid), worn) > 1 > covering(Field.around(lip), worn)


def test_teeth_that_only_the_typical_subject_shows_do_not_take_the_colour_of_the_photos_lips():
    photo = np.float32((1 + 0.15 * np.sin(X / 9) * np.sin(Y / 11))[..., None] * SKIN)
    typical, posed = photo.copy(), photo.copy()
    photo[124:132, 104:152] = (200, 80, 90)
    typical[124:132, 104:152] = posed[116:140, 104:152] = (235, 228, 218)
    painter = Painter(Pictures(photo, photo, typical, typical), Field.around(np.ones((64, 64), np.float32)), 1)
    paint = painter.paint(posed, Field.around(np.zeros((64, 64, 2), np.float32)))
    red, green, _, opacity = paint[117:122, 112:144].mean((0, 1))
    assert opacity > 0.9 and green > 0.85 * red


def test_a_painted_line_is_as_crisp_as_the_line_that_it_replaces():
    def with_line(row, softness):
        line = cv2.GaussianBlur(np.float32((np.abs(Y - row) < 2) & (np.abs(X - 128) < 30)), (0, 0), softness)
        return np.float32(((1 + 0.1 * np.sin(X / 9) * np.sin(Y / 11)) * (1 - 0.85 * line))[..., None] * SKIN)

    photo, fitted, posed = with_line(120, 0.3), with_line(120, 2), with_line(130, 2)
    painter = Painter(Pictures(photo, fitted, fitted, fitted), Field.around(np.ones((64, 64), np.float32)), 1)
    paint = painter.paint(posed, Field.around(np.zeros((64, 64, 2), np.float32)))
    result = paint[..., :3] + (1 - paint[..., 3:]) * photo
    steepest = [np.diff(each[:, 110:146, 0].mean(1)).max() for each in (result, posed)]
    assert steepest[0] > 1.55 * steepest[1]


def test_teeth_are_as_bright_in_a_beard_that_the_fit_lacks():
    beard = (np.abs(Y - 128) < 35) & (np.abs(X - 128) < 50)
    bearded = painted_teeth(np.where(beard[..., None], 0.4, 1) * SKIN, SKIN)[0]
    shaven = painted_teeth(SKIN, SKIN)[0]
    assert bearded[124:132, 112:144].mean() > 0.9 * shaven[124:132, 112:144].mean()


def painted_teeth(photo_skin, fitted_skin, grain=0):
    """Return a photo over which a drawing has shown white teeth, and the photo."""
    shading = (1 + 0.15 * np.sin(X / 9) * np.sin(Y / 11))[..., None]
    noise = np.random.default_rng(0).normal(0, grain, (256, 256, 1))
    fitted, photo = np.float32(shading * fitted_skin), np.float32(shading * photo_skin + noise)
    photo[126:130, 110:146] = 0  # the line of the lips, which the teeth cover
    posed = fitted.copy()
    posed[118:138, 104:152] = (215, 208, 198)
    painter = Painter(Pictures(photo, fitted, fitted, fitted), Field.around(np.ones((64, 64), np.float32)), 1)
    paint = painter.paint(posed, Field.around(np.zeros((64, 64, 2), np.float32)))
    return paint[..., :3] + (1 - paint[..., 3:]) * photo, photo


@pytest.mark.parametrize("skin", [(235, 200, 185), (190, 150, 115), (120, 90, 75), (70, 58, 52)])
def test_teeth_stay_white_on_every_skin_that_was_fitted_too_red(skin):
    result, photo = painted_teeth(skin, np.multiply(skin, (1.05, 0.88, 0.86)))
    red, green, blue = result[124:132, 112:144].mean((0, 1))
    assert red + 2 > green > blue > 0.85 * red > 150
    assert np.abs(result - photo)[:60].max() < 1


def test_what_is_painted_takes_the_photos_light_and_grain():
    result, _ = painted_teeth((200, 130, 60), (200, 160, 130), grain=6)
    red, _, blue = result[124:132, 112:144].mean((0, 1))
    assert blue < 0.7 * red
    detail = (result - cv2.GaussianBlur(result, (0, 0), 2))[..., 1]
    assert detail[124:132, 112:144].std() == pytest.approx(detail[:60].std(), rel=0.4)
