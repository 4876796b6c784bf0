"""Giving a subject the colours of a generated picture."""

import cv2
import numpy as np
import pytest
from foreign import mobilestylegan_wheel

import posable
from posable.perception.colours import lab_of
from posable.photo.colouring import Colouring, colouring_of
from posable.photo.recolouring import Drawn, Recolourer, colour_change
from posable.subject.crop import Crop
from posable.subject.fields import Field
from posable.subject.frame import Frame

CROP = Crop(Frame(0, 0, 100, 100))
BOX = Frame(0, 0, 1.2, 4)
GINGER, WHITE, GREY, PINK, WALL = (205, 125, 55), (225, 225, 225), (130, 130, 130), (220, 150, 150), (70, 140, 90)
HEAD = cv2.circle(np.zeros((400, 120), np.uint8), (50, 52), 42, 255, -1)
WHOLE = cv2.rectangle(HEAD.copy(), (15, 85), (85, 390), 255, -1)
CHEEK, NOSE, BELLY, FOOT = (50, 25), (65, 50), (200, 50), (375, 50)


def subject_in(colour):
    return np.where(WHOLE[..., None], colour, WALL).astype(np.uint8)


def recoloured(photo, fitted, new, has_one_coat=True, eye=None):
    """Return the photo with the look of a picture of one colour, where the fitted picture has another."""
    usual = Colouring(np.ones(36, np.float32), has_one_coat)
    fitted, average, new = (subject_in(each)[:100, :100].copy() for each in (fitted, GREY, new))
    for picture in (average, new) if eye else ():
        cv2.circle(picture, eye, 5, (190, 180, 30), -1)
    recolourer = Recolourer(photo, CROP, Field(WHOLE, BOX), Field(HEAD, BOX), Drawn(fitted, average), usual)
    look = recolourer.towards(new)
    return (photo + colour_change(photo.astype(np.float32), look.on(BOX, (120, 400)))).clip(0, 255)


def test_a_look_reaches_the_far_end_of_a_body_and_nothing_beside_it():
    result = recoloured(photo := subject_in(WHITE), WHITE, GINGER)
    assert lab_of(result)[FOOT][2] > 25
    assert result[FOOT] == pytest.approx(result[CHEEK], abs=3)
    assert np.abs(result - photo)[cv2.dilate(WHOLE, np.ones((5, 5))) == 0].max() < 0.5


def test_a_soft_outline_keeps_none_of_the_old_coat():
    rows, columns = np.mgrid[:400, :120]
    share = np.maximum(WHOLE / 255, ((45 - np.hypot(columns - 50, rows - 52)) / 3).clip(0, 1))[..., None]
    photo = (share * GINGER + (1 - share) * 90).round().astype(np.uint8)
    chroma = np.linalg.norm(lab_of(recoloured(photo, GINGER, GREY))[..., 1:], axis=2)
    assert chroma[:60].max() < chroma[CHEEK] + 3


def test_a_pale_eye_keeps_its_colour_and_the_drawn_one_beside_it_leaves_no_stain():
    photo = cv2.circle(subject_in(WHITE), (40, 45), 4, (195, 215, 235), -1)
    result = lab_of(recoloured(photo, WHITE, GREY, eye=(43, 45)))
    assert result[45, 40, 2] < -7
    assert result[30:60, 30:60, 2].max() < 2


def test_what_the_fit_missed_does_not_become_colour():
    photo = subject_in(GINGER)
    photo[50:80, 35:65] = 190  # a pale patch, which the fit drew as ginger as the rest
    result = lab_of(recoloured(photo, GINGER, GREY))
    assert np.abs(result[NOSE][1:]).max() < 2
    assert np.hypot(*result[CHEEK][1:]) < np.hypot(*lab_of(photo)[CHEEK][1:]) / 5
    assert result[NOSE][0] > result[CHEEK][0] + 4


@pytest.mark.parametrize("coat", [GINGER, WHITE, GREY])
@pytest.mark.parametrize("look", [(230, 190, 140), (170, 90, 30), (90, 90, 90)])
def test_a_pink_nose_does_not_turn_lilac(coat, look):
    photo = cv2.circle(subject_in(coat), NOSE[::-1], 6, PINK, -1)
    before, after = lab_of(photo), lab_of(recoloured(photo, coat, look))
    assert after[NOSE][1] > 3
    # It would also look lilac if only the coat around it became yellower.
    assert after[NOSE][2] > max(0, (after - before)[CHEEK][2] / 2)


@pytest.mark.parametrize(("skin", "look"), [((235, 190, 165), (150, 100, 70)), ((95, 60, 45), (200, 150, 120))])
def test_clothes_keep_their_colour_while_bare_skin_follows_the_face(skin, look):
    photo = subject_in(skin)
    photo[110:350, 15:86] = (60, 80, 150)
    photo[42:48, 30:36] = photo[42:48, 64:70] = 0  # pupils
    result = recoloured(photo, skin, look, has_one_coat=False)
    assert result[BELLY] == pytest.approx(photo[BELLY], abs=0.5)
    assert result[FOOT] == pytest.approx(result[CHEEK], abs=3)
    assert np.abs(result[CHEEK] - look).mean() < np.abs(np.subtract(skin, look)).mean() / 2


def test_a_models_own_pictures_tell_a_coat_from_clothes(cats):
    assert colouring_of(cats.generator).has_one_coat
    assert not colouring_of(posable.load(mobilestylegan_wheel()).generator).has_one_coat


def test_the_green_light_in_a_generated_picture_is_no_part_of_a_cats_coat(cats):
    usual = colouring_of(cats.generator)
    olive, ginger = np.array([-6.0, 20.0]), np.array([10.0, 22.0])
    assert (olive - usual.cast_of(olive))[0] > 0
    assert np.hypot(*usual.cast_of(ginger)) < 3
