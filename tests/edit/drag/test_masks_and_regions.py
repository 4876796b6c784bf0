import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw
from support import difference, locate_patch, tiny_model

import posable
from posable.edit.state import MAX_LAYERS

FACE, LEFT_EYE = (32, 40, 96, 104), (32, 52, 60, 80)


def changed(before, after):
    return (np.asarray(before) != np.asarray(after)).any(2)


def disc(size, centre, radius, mode="L"):
    image = Image.new(mode, size)
    ImageDraw.Draw(image).circle(centre, radius, "white")
    return image


def test_a_masked_drag_lands_and_changes_nothing_outside(cats):
    editor, mask = posable.Editor(cats, seed=1), disc(cats.size, (64, 90), 22)
    before, latent, editor.mask = editor.image, editor.latent, mask
    result = editor.drag([((64, 88), (68, 88))])
    assert locate_patch(before, editor.image, (64, 88)) == pytest.approx((68, 88), abs=1.5)
    assert result.error < 1.5
    assert not (changed(before, editor.image) & (np.asarray(mask) == 0)).any()
    assert torch.equal(editor.latent, latent)
    editor.undo()
    assert editor.image == before


def test_a_masks_rim_does_not_outvote_a_long_drag(cats):
    misses = []
    for seed in range(4):
        editor = posable.Editor(cats, seed=seed)
        before, editor.mask = editor.image, disc(cats.size, (69, 88), 32)
        editor.drag([((64, 88), (74, 88))])
        misses.append(np.linalg.norm(locate_patch(before, editor.image, (64, 88)) - (74, 88)))
    assert np.mean(misses) < 2.5


def test_a_target_beyond_the_mask_is_reported_as_missed(cats):
    editor = posable.Editor(cats)
    editor.mask = (54, 76, 74, 100)
    assert editor.drag([((64, 88), (90, 88))]).error > 15


def test_a_point_in_the_feathered_edge_is_not_pulled_inwards(cats):
    editor = posable.Editor(cats)
    editor.mask = (0, 0, 64, 128)
    assert editor.drag([((63, 60), (63, 64))]).points[0] == pytest.approx((63, 64), abs=0.8)


def test_each_masked_part_has_its_own_slider_values():
    editor, whole = posable.Editor(TINY), posable.Editor(TINY)
    start = editor.slider_values
    whole.new_look(seed=3)
    whole.set_slider("geometry 0", 3)
    for box in ((0, 0, 16, 32), (16, 0, 32, 32)):
        editor.mask = box
        assert editor.slider_values == start
        editor.new_look(seed=3)
        editor.set_slider("geometry 0", 3)
        assert editor.slider_values == pytest.approx(whole.slider_values)
    editor.mask = None
    assert editor.slider_values == start
    for box in ((4, 4, 12, 28), (20, 4, 28, 28)):
        assert difference(editor.image.crop(box), whole.image.crop(box)) < 0.1


def test_a_masked_change_moves_with_the_picture(cats):
    editor, plain = posable.Editor(cats, seed=2), posable.Editor(cats, seed=2)
    editor.mask = disc(cats.size, (64, 64), 12)
    editor.new_look(seed=4)
    editor.mask = None
    for each in (editor, plain):
        each.drag([((64, 64), (74, 64))])
    assert np.argwhere(changed(plain.image, editor.image)).mean(0) == pytest.approx((63.5, 73.5), abs=2)
    for each in (editor, plain):
        each.new_look(seed=5)
    assert editor.image == plain.image


TINY = tiny_model()
BOXES = st.tuples(st.integers(0, 14), st.integers(0, 14), st.integers(20, 32), st.integers(20, 32))


@given(st.lists(st.tuples(st.none() | BOXES, st.sampled_from(["new_look", "new_pose", "slide", "drag"])), max_size=5))
def test_under_any_stack_of_layers_only_the_masked_part_changes(steps):
    editor, pictures = posable.Editor(TINY), []
    for box, action in steps:
        pictures.append(editor.image)
        editor.mask = box
        assert editor.image == pictures[-1]
        if action == "slide":
            editor.set_slider("geometry 0", len(pictures))
        elif action == "drag":
            editor.drag([((17, 17), (18, 17))])
        else:
            getattr(editor, action)()
        if box:
            assert not changed(pictures[-1], editor.image)[np.asarray(editor.mask) == 0].any()
    for picture in reversed(pictures):
        editor.undo()
        assert editor.image == picture


def test_a_mask_is_the_same_in_any_form():
    editor, grey = posable.Editor(TINY), disc(TINY.size, (10, 20), 6)
    black_strokes = Image.merge("LA", [Image.new("L", grey.size), grey])
    sixteen_bits = Image.fromarray(np.asarray(grey).astype(np.uint16) * 200 + 300)
    nicked = grey.convert("RGBA")
    nicked.putpixel((0, 0), (0, 0, 0, 0))
    for form in (nicked, grey.convert("1"), grey.convert("RGBA"), black_strokes, sixteen_bits, np.asarray(grey) / 255):
        editor.mask = form
        assert editor.mask == grey


def test_the_number_of_layers_is_bounded():
    editor = posable.Editor(TINY)
    for _ in range(2 * MAX_LAYERS):  # an equal mask takes no new layer
        editor.mask = (0, 0, 8, 8)
        editor.new_look()
    with pytest.raises(posable.PosableError, match="at most"):
        for count in range(MAX_LAYERS + 1):
            editor.mask, before = (count, 0, count + 8, 8), editor.image
            editor.new_look()
    assert (count, editor.image) == (MAX_LAYERS, before)


@pytest.mark.parametrize("angle", [15, -15])
def test_a_region_turns_by_the_angle_given(cats, angle):
    editor = posable.Editor(cats)
    before, result = editor.image, editor.transform(FACE, angle=angle)
    turned = {tried: before.rotate(tried, Image.Resampling.BICUBIC, center=(64, 72)) for tried in range(-25, 26)}
    nearest = min(turned, key=lambda tried: difference(turned[tried].crop(FACE), editor.image.crop(FACE)))
    assert (nearest, result.angle) == pytest.approx((angle, angle), abs=2)


def test_only_a_region_grows(cats):
    editor = posable.Editor(cats)
    before, result = editor.image, editor.transform(LEFT_EYE, scale=1.2, only=True)
    grown = before.resize((28, 28), box=(46 - 14 / 1.2, 66 - 14 / 1.2, 46 + 14 / 1.2, 66 + 14 / 1.2))
    assert difference(editor.image.crop(LEFT_EYE), grown) < 0.6 * difference(before.crop(LEFT_EYE), grown)
    assert result.scale == pytest.approx(1.2, abs=0.04)
    assert not changed(before, editor.image)[:, 70:].any()
    assert editor.mask is None


def set_mask(area):
    return lambda editor: setattr(editor, "mask", area)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (set_mask(Image.new("L", (32, 32))), "empty"),
        (set_mask(Image.new("L", (31, 32), 255)), "32 by 32"),
        (set_mask(np.full((32, 32), np.nan)), "finite"),
        (set_mask("mask.png"), "picture or array"),
        (set_mask([[1], [1, 2]]), "box"),
        (lambda editor: editor.drag([((30, 30), (5, 5))]), "outside the mask"),
        (lambda editor: editor.drag([((5, 5), (6, 6))], method="transformer"), "no latent transformer"),
        (lambda editor: editor.transform((20, 20, 30, 30), scale=2), "outside the mask"),
        (lambda editor: editor.transform((25, 25, 30, 30), only=True), "outside the mask"),
        (lambda editor: editor.transform((9, 9, 2, 2)), "at least 2 px"),
        (lambda editor: editor.transform((0, 0, 9, 99)), "not on the picture"),
        (lambda editor: editor.transform((0, 0, 9, 9), move=(-20, 0)), "not on the picture"),
        (lambda editor: editor.transform((0, 0, 9, 9), move=3), "pair of numbers"),
        (lambda editor: editor.transform((0, 0, 9, 9), move=(1, (2, 3))), "move"),
        (lambda editor: editor.transform((0, 0, 9, 9), angle=float("nan")), "angle"),
        (lambda editor: editor.transform((0, 0, 9, 9), scale=-1), "scale"),
        (lambda editor: editor.transform((0, 0, 9, 9), pins=[(4, 4)]), "dragged and pinned"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(call, cause):
    editor = posable.Editor(TINY)
    editor.mask = (0, 0, 16, 16)
    before = editor.image, editor.mask
    with pytest.raises(posable.PosableError, match=cause):
        call(editor)
    assert (editor.image, editor.mask, editor.can_undo) == (*before, False)
