"""The pose field of a generator that has none in its latent: it answers any drag, and work carries it along."""

import numpy as np
import pytest
import torch
from foreign import checkpoint, load_quietly
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageSequence
from support import difference, locate_patch

import posable
from posable.core.pictures import to_images
from posable.edit.transfer import transferred
from posable.pose.field import held_inside
from posable.pose.flows import as_points, composed, origins, places_of, read, relative, undoing

GRID = torch.zeros(2, 48, 64)
similarities = st.tuples(*[st.floats(-0.2, 0.2)] * 4).map(torch.tensor)


class Wallpaper(torch.nn.Module):
    """Draws one texture, 96 by 64 px, whose colour alone depends on z. It has no gradient."""

    def __init__(self):
        super().__init__()
        noise = torch.randn(1, 3, 16, 24, generator=torch.Generator().manual_seed(0))
        self.register_buffer("texture", torch.nn.functional.interpolate(noise, (64, 96), mode="bicubic") / 3)

    def forward(self, z):
        return self.texture + z.detach()[:, :3, None, None] / 10


@pytest.fixture(scope="module")
def model():
    return posable.wrap(Wallpaper(), z_dim=4)


def dragged(model):
    editor = posable.Editor(model)
    before = editor.image
    assert editor.drag([((40, 30), (46, 33))]).error < 0.5
    return editor, before


def test_a_model_that_cannot_move_is_dragged_by_the_field_alone(model):
    editor, before = dragged(model)
    assert locate_patch(before, editor.image, (40, 30)) == pytest.approx((46, 33), abs=1)
    assert to_images(model.synthesize(editor.latent))[0] == before
    editor.drag([((46, 33), (43, 36))], pins=[(70, 30)])
    assert locate_patch(before, editor.image, (40, 30)) == pytest.approx((43, 36), abs=1)


@pytest.mark.parametrize("is_in_latent", [False, True])
@pytest.mark.parametrize("degrees", [10, -20])
def test_tilts_there_and_back_leave_the_picture_as_it_was(model, is_in_latent, degrees):
    editor = posable.Editor(posable.load() if is_in_latent else model, seed=3)
    before = editor.image
    for roll in [degrees, -degrees] * 4:
        editor.rotate(roll=roll)
    assert difference(editor.image, before) < 1


def test_zooms_out_and_in_again_do_not_stretch_the_rim(model):
    editor = posable.Editor(model)
    before = editor.image
    for factor in [1 / 1.15, 1.15] * 3:
        editor.zoom((48, 32), factor)
    assert difference(editor.image, before) < 5


@pytest.mark.parametrize("case", ["nvidia-sg2-resnet", "nvidia-sg3-r", "mobilestylegan", "lcgan"])
def test_every_family_shifts_as_a_whole(case):
    editor = posable.Editor(load_quietly(checkpoint(case)))
    width, height = editor.size
    step = width // 16
    before = np.asarray(editor.image)
    editor.transform((0.2 * width, 0.2 * height, 0.8 * width, 0.8 * height), move=(step, 0))
    rows, columns = slice(height // 3, -height // 3), np.arange(width // 3, 2 * width // 3)
    after = np.asarray(editor.image)[rows, columns + step]
    assert difference(after, before[rows, columns]) < 0.5 * difference(after, before[rows, columns + step])


def test_a_tilt_is_the_pictures_own_rotation_and_drags_go_on_from_it(model):
    editor = posable.Editor(model)
    before = editor.image
    assert editor.rotate(roll=30) == pytest.approx((0, 0, 30), abs=0.1)
    tilted, middle = editor.image, (38, 22, 58, 42)
    turned = before.rotate(30, Image.Resampling.BICUBIC)
    assert difference(tilted.crop(middle), turned.crop(middle)) < 0.3 * difference(tilted, before)
    editor.drag([((48, 32), (54, 32))])
    assert locate_patch(tilted, editor.image, (48, 32)) == pytest.approx((54, 32), abs=1)


def test_sessions_keyframes_and_other_pictures_carry_the_field(model, tmp_path):
    editor, before = dragged(model)
    plain = posable.Editor(model, seed=1)
    other = plain.image
    plain.gestures.apply(transferred(editor.session, plain.session.edit))
    assert locate_patch(other, plain.image, (40, 30)) == pytest.approx((46, 33), abs=1)

    editor.save_animation(tmp_path / "drag.webp", "step", seconds=0.32)
    halfway = [frame.convert("RGB") for frame in ImageSequence.Iterator(Image.open(tmp_path / "drag.webp"))][2]
    assert locate_patch(before, halfway, (40, 30)) == pytest.approx((43, 31.5), abs=1)

    editor.mask, unmasked = (52, 4, 96, 60), editor.image
    editor.drag([((74, 30), (74, 34))])
    assert locate_patch(unmasked, editor.image, (74, 30)) == pytest.approx((74, 34), abs=1)
    assert editor.image.crop((0, 0, 52, 64)) == unmasked.crop((0, 0, 52, 64))
    editor.save_session(tmp_path / "work.posable")
    assert posable.Editor.resume(model, tmp_path / "work.posable").image == editor.image


def test_a_saved_latent_says_that_it_lacks_the_field_and_a_new_pose_drops_it(model, tmp_path):
    editor, _ = dragged(model)
    with pytest.warns(posable.OmissionWarning, match="pose field"):
        editor.save_latent(tmp_path / "latent.npy")
    editor.new_pose(3)
    assert editor.image == to_images(model.synthesize(editor.latent))[0]


@given(similarities)
def test_a_held_field_reads_only_the_picture_and_never_folds(similarity):
    sources = (places_of(GRID) + as_points(held_inside(undoing(similarity, GRID), 0))).view(48, 64, 2)
    assert ((sources > 0) & (sources < torch.tensor([1, 0.75]))).all()
    assert (sources[..., 0].diff(dim=1) > 0).all() and (sources[..., 1].diff(dim=0) > 0).all()


@given(similarities, similarities)
def test_flows_are_composed_and_undone(first, second):
    first, second = undoing(first / 2, GRID), undoing(second / 2, GRID)
    points = torch.tensor([[0.5, 0.4], [0.4, 0.35]])
    torch.testing.assert_close(origins(first, points + read(first, points)), points, atol=1e-4, rtol=0)
    again = relative(composed(first, second), second)
    torch.testing.assert_close(read(again, points), read(first, points), atol=1e-3, rtol=0)
