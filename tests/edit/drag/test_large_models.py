"""Sketches and the re-use of layers. The bundled cats stand in for a large model, as random weights draw nothing."""

import numpy as np
import pytest
import torch
from foreign import checkpoint, load_quietly, state_dict
from support import difference, locate_patch

import posable
from posable.core.pictures import to_images
from posable.pose import cost


@pytest.fixture
def everything_is_large(monkeypatch):
    monkeypatch.setattr(cost, "_LARGE_WORK", 0)


def stages_run(generator, monkeypatch):
    run, indices = generator.run_stage, []
    monkeypatch.setattr(generator, "run_stage", lambda index, *rest: indices.append(index) or run(index, *rest))
    return indices


def test_a_slider_is_sketched_from_early_layers_and_a_drag_is_held_in_full(everything_is_large, monkeypatch):
    model = posable.load("cats@1")
    editor, eye, target = posable.Editor(model, seed=1), (46, 62), (52, 62)
    before, name, indices = editor.image, editor.sliders[0].name, stages_run(model.generator, monkeypatch)
    editor.set_slider(name, editor.slider_values[name] + 2, commit=False)
    quick = editor.sketch.resize(model.size)
    assert max(indices) < len(model.generator.stages) - 1
    assert difference(quick, editor.image) < 0.7 * difference(quick, before)
    editor.gestures.cancel()
    drag = editor.begin_drag([eye])
    drag.aim([target])
    drag.step()
    assert editor.sketch is None
    assert editor.image == to_images(model.synthesize(editor.latent))[0]
    assert locate_patch(before, editor.image, eye) == pytest.approx(target, abs=1.5)


@pytest.mark.parametrize("case", ["uclt", "nvidia-sg2-resnet", "nvidia-sg3-r", "lcgan"])
def test_every_family_sketches_a_geometry_slider_and_keeps_a_drag_in_its_mask(
    everything_is_large, case, monkeypatch, tmp_path
):
    monkeypatch.setattr(cost, "_CHEAP_WORK", 0)
    monkeypatch.setenv("POSABLE_CACHE", str(tmp_path))  # that changes what is measured
    model = load_quietly(checkpoint(case))
    editor, side = posable.Editor(model), model.resolution
    editor.set_slider(editor.sliders[0].name, 3, commit=False)
    assert editor.sketch.mode == "RGB"
    editor.set_slider(editor.sliders[-1].name, 3, commit=False)
    assert editor.sketch is None
    editor.mask, before = (0, 0, side // 2, side), editor.image
    drag = editor.begin_drag([(side / 4, side / 2)])
    drag.aim([(side / 4, side * 0.6)])
    drag.step()
    editor.commit()
    assert editor.image != before
    assert np.array_equal(np.asarray(editor.image)[:, side // 2 :], np.asarray(before)[:, side // 2 :])


def test_layers_that_a_slider_does_not_touch_are_not_run_again(monkeypatch):
    model = load_quietly(checkpoint("nvidia-sg3-r"))
    editor = posable.Editor(model)
    assert editor.sliders and editor.image
    indices = stages_run(model.generator, monkeypatch)
    editor.set_slider("appearance 16", 2)  # the first of rows 10 to 15, which layers 9 to 13 read
    picture = editor.image
    assert indices == [9, 10, 11, 12, 13]
    assert picture == to_images(model.synthesize(editor.latent))[0]


def test_stylegan_sliders_are_sefas_directions():
    generator, state = load_quietly(checkpoint("nvidia-sg2-state-dict")).generator, state_dict("nvidia-sg2-state-dict")
    layers = ["b4.conv1", "b8.conv0", "b8.conv1", "b16.conv0", "b16.conv1", "b32.conv0"]
    weights = torch.cat([state[f"synthesis.{layer}.affine.weight"] for layer in layers])
    strongest = torch.linalg.svd(weights / weights.norm(dim=1, keepdim=True)).Vh[:5]
    rows = generator.geometry_rows(generator.directions("geometry").moves[:5])
    assert torch.cosine_similarity(rows, strongest[:, None], dim=2).abs().min() > 0.999
    z = torch.randn(5000, generator.z_dim, generator=torch.Generator().manual_seed(1))
    torch.testing.assert_close(
        (generator.mapping(z, None) @ strongest.T).std(0), rows[:, 0].norm(dim=1), rtol=0.1, atol=0
    )
