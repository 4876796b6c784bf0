"""Checks the default bundled model, whose poses also draw. Most other tests use the quicker cats@1."""

import numpy as np
import pytest
import torch
from PIL import Image
from posable.edit.drag.linear_solve import Limits
from posable.pose.drag_space import drag_space
from support import REPOSITORY, locate_patch

import posable

NOSE = (128, 176)


@pytest.fixture(scope="module")
def model():
    return posable.load()


def frontal(model, seed):
    editor = posable.Editor(model, seed=seed)
    for name in ("geometry 0", "geometry 1"):
        editor.set_slider(name, 0)
    return editor


def turn_of(editor):
    """Return how far the head is turned, in standard deviations, by what the first gates are given."""
    generator = editor.model.generator
    stats = generator.latent_stats("geometry")
    gate = next(slot for slot in generator.slots if slot.is_gate)
    return ((editor.latent[0, gate.columns] - stats.mean) @ stats.axes.pinverse())[0].item()


def test_the_default_is_the_newest_cats_with_all_their_parts(model):
    assert model.source == posable.load("cats@2").source
    assert (model.size, model.card.license[:8]) == ((256, 256), "CC BY-NC")
    assert None not in (model.transformer, model.encoder)
    assert model.source.stat().st_size < 25e6


@pytest.mark.parametrize(("seed", "move"), [(1, 16), (2, -16), (3, 16)])
def test_a_nose_that_is_dragged_sideways_turns_the_head(model, seed, move):
    editor = frontal(model, seed)
    before = editor.image
    target = NOSE[0] + move, NOSE[1]
    editor.drag([(NOSE, target)])
    assert locate_patch(before, editor.image, NOSE) == pytest.approx(target, abs=4)
    assert turn_of(editor) * np.sign(move) > 1


def test_drags_never_turn_a_head_beyond_the_models_range(model):
    editor = frontal(model, 1)
    for x in (128, 148, 168):
        editor.drag([((x, 176), (x + 25, 176))])
    assert turn_of(editor) == pytest.approx(2, abs=0.05)


def test_a_turned_head_has_less_room_left_for_stretching(model):
    space = drag_space(model.generator)
    warps = np.random.default_rng(0).normal(size=(40, space.dimensions))
    warps[:, -2:] = 0  # the natural motions
    warps *= 0.36 / space.distortion(warps)[:, None]

    def room_at(turn):
        editor = frontal(model, 1)
        editor.set_slider("geometry 0", turn)
        limits = Limits(space, editor.latent, np.zeros(space.dimensions), points=1)
        return np.array([limits.fraction_allowed(warp) for warp in warps])

    for turn in (-2, 2):  # some of the warps stretch what the turn has stretched
        assert (room_at(turn) / room_at(0)).min() < 0.8


def test_an_offset_of_the_drag_space_is_read_back_from_its_change(model):
    space = drag_space(model.generator)
    offset = np.random.default_rng(0).normal(size=space.dimensions)
    np.testing.assert_allclose(space.offset_of(space.change(offset[None])), offset, atol=0.01)


def test_a_drag_opens_the_gates_only_as_the_models_own_poses_do(model):
    generator = model.generator
    editor = frontal(model, 1)
    before = editor.latent
    editor.drag([((60, 60), (50, 70)), (NOSE, (136, 176))])
    first, second = ((editor.latent - before)[0, slot.columns] for slot in generator.slots if slot.is_gate)
    torch.testing.assert_close(first, second)
    assert len(generator.gated_codes()) == 2


def test_a_turn_leaves_no_stain_on_a_photos_body(model):
    pixels = np.array(frontal(model, 1).image)
    pixels[205:] = 235
    editor = posable.Editor(model, photo=Image.fromarray(pixels), crop=(0, 0, 256, 256))
    editor.drag([(NOSE, (NOSE[0] - 24, NOSE[1]))])
    assert np.abs(np.asarray(editor.image, int)[230:] - 235).max() < 8


def test_a_session_of_the_first_cats_opens_on_them(model):
    editor = posable.Editor.resume(None, REPOSITORY / "tests/stored/bundled-session-v1/session.posable")
    assert editor.model.source == posable.load("cats@1").source != model.source
