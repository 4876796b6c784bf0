import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support import difference, locate_patch, tiny_model

import posable
from posable.core.pictures import to_images

# As fractions of the width, on the bundled cats.
NOSE, LEFT_EYE, RIGHT_EYE = np.array([(0.5, 0.68), (0.36, 0.48), (0.64, 0.48)])


@pytest.mark.parametrize(("seed", "move"), [(0, (0.08, 0)), (1, (-0.08, 0)), (2, (0, -0.08)), (3, (0.05, 0.05))])
def test_a_drag_lands_and_changes_only_geometry(cats, seed, move):
    editor, size = posable.Editor(cats, seed=seed), cats.resolution
    before, latent = editor.image, editor.latent
    start, target = LEFT_EYE * size, (LEFT_EYE + move) * size
    result = editor.drag([(start, target)])
    left = np.linalg.norm(locate_patch(before, editor.image, start) - target)
    assert left < 0.02 * size
    assert result.error == pytest.approx(left, abs=0.015 * size)
    assert not (editor.latent != latent)[0, cats.generator.columns_of("appearance")].any()
    assert editor.image == to_images(cats.synthesize(editor.latent))[0]


def test_pins_hold_what_would_otherwise_move(cats):
    size, drifts = cats.resolution, []
    for pins in ([], [LEFT_EYE * size, RIGHT_EYE * size]):
        editor = posable.Editor(cats, seed=1)
        before = editor.image
        result = editor.drag([(NOSE * size, np.add(NOSE, (0.05, 0)) * size)], pins=pins)
        assert result.error < 0.02 * size
        drifts.append(np.linalg.norm(locate_patch(before, editor.image, LEFT_EYE * size) - LEFT_EYE * size))
    assert drifts[1] < 0.012 * size < drifts[0]


def test_several_points_move_at_once(cats):
    editor, size = posable.Editor(cats, seed=2), cats.resolution
    before = editor.image
    # On the eyes themselves: the head turns, and a template is found where its strongest feature went.
    left, right = np.array([(0.36, 0.56), (0.67, 0.55)]) * size
    moves = [(left, np.add(left, (0, 0.03 * size))), (right, np.add(right, (0, -0.03 * size)))]
    editor.drag(moves)
    for start, target in moves:
        assert np.linalg.norm(locate_patch(before, editor.image, start) - target) < 0.015 * size
    assert editor.angles.roll - posable.Editor(cats, seed=2).angles.roll > 7  # the whole head has tilted


def test_points_may_share_a_place_as_closed_lips_do(cats):
    editor = posable.Editor(cats)
    before = editor.image
    editor.drag([((64, 86), (70, 85)), ((64, 86), (70, 87))])
    assert locate_patch(before, editor.image, (64, 86)) == pytest.approx((70, 86), abs=2)
    assert locate_patch(before, editor.image, (44, 68))[1] == pytest.approx(68, abs=2)  # the muzzle is not stretched


def test_a_target_out_of_reach_ends_nearer_and_says_how_far(cats):
    editor, size = posable.Editor(cats), cats.resolution
    with torch.inference_mode():
        result = editor.drag([(NOSE * size, (0, 0))])
    assert 0.1 * size < result.error < np.linalg.norm(NOSE * size) - 0.05 * size
    assert editor.latent.isfinite().all()


@pytest.mark.parametrize("method", ["auto", "transformer"])
def test_repeated_drags_cannot_pull_without_end(cats, method):
    editor, size = posable.Editor(cats), cats.resolution
    start, distances = editor.latent, []
    for _ in range(8):
        editor.drag([(NOSE * size, np.add(NOSE, (0.3, 0)) * size)], method=method)
        distances.append((editor.latent - start).norm())
    assert distances[-1] < 2 * distances[0]
    editor.new_pose()
    assert editor.drag([(NOSE * size, np.add(NOSE, (0.05, 0)) * size)]).error < 0.015 * size


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (([((-1, 5), (5, 5))],), "not on the picture"),
        (([((5, 5), (5, 9999))],), "target"),
        (([((5, 5), (5, float("nan")))],), "not on the picture"),
        (([((5, 5), (9, 9))], [(5, 5)]), "both dragged and pinned"),
        (([((5, 5), (9, 9))], [(20, 20)] * 200), "at most"),
        (([],), "at least one"),
        ((((5, 5), (9, 9)),), "pair of numbers"),
        (([(5, 5, 9, 9)],), "list of"),
        (([((5, 5), (9, 9))], [], "auto", 0), "zoom"),
        (([((5, 5), (9, 9))], [], "auto", float("nan")), "zoom"),
        (([((5, 5), (9, 9))], [], "magic"), "Unknown method"),
    ],
)
def test_a_wrong_drag_is_named_and_changes_nothing(cats, arguments, cause):
    editor = posable.Editor(cats)
    before = editor.latent
    with pytest.raises(posable.PosableError, match=cause):
        editor.drag(*arguments)
    assert torch.equal(editor.latent, before)
    assert not editor.can_undo


def test_the_way_that_the_pointer_took_leaves_no_trace(cats):
    direct, wandering = posable.Editor(cats, seed=4), posable.Editor(cats, seed=4)
    result = direct.drag([((64, 86), (72, 82))], pins=[(40, 40)])
    drag = wandering.begin_drag([(64, 86)], pins=[(40, 40)])
    for target, zoom in (((20, 120), 1), ((100, 60), 1.3), ((72, 82), 1)):
        assert wandering.image != direct.image
        drag.aim([target], zoom)
        drag.step()
    wandering.commit()
    assert (wandering.image, drag.result) == (direct.image, result)
    with pytest.raises(posable.PosableError, match="released"):
        drag.aim([(1, 1)])


def test_an_interrupted_drag_changes_nothing(cats, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    editor = posable.Editor(cats)
    before, drag = editor.image, editor.begin_drag([(64, 86)])
    drag.aim([(74, 86)])
    drag.step()
    assert editor.image != before
    drag.aim([(76, 86)])
    monkeypatch.setattr("posable.pose.solver.Solver.solve", interrupt)
    with pytest.raises(KeyboardInterrupt):
        editor.commit()
    editor.commit()
    assert (editor.image, editor.can_undo) == (before, False)


def test_a_drag_that_comes_back_changes_nothing(cats):
    editor = posable.Editor(cats)
    before, drag = editor.image, editor.begin_drag([(64, 86)])
    for target in ((80, 86), (64, 86)):
        drag.aim([target])
        drag.step()
    editor.commit()
    assert (editor.image, editor.history) == (before, ["Seed 0", "Drag"])  # so that Undo takes no earlier edit


@pytest.mark.parametrize("target", [(70, 84), (128, 0)])
def test_the_picture_that_is_held_is_the_one_that_lands(cats, target):
    editor = posable.Editor(cats)
    before, drag = editor.image, editor.begin_drag([(64, 86)])
    drag.aim([target])
    drag.step()
    held = editor.image
    assert drag.settled
    editor.commit()
    assert editor.image == held != before


@pytest.mark.parametrize("factor", [0.85, 1.15])
def test_a_zoom_changes_the_distance_between_the_eyes(cats, factor):
    editor = posable.Editor(cats, seed=1)
    before, eyes = editor.image, np.array([LEFT_EYE, RIGHT_EYE]) * cats.resolution
    editor.zoom(eyes.mean(0), factor)
    left, right = (locate_patch(before, editor.image, eye) for eye in eyes)
    assert np.linalg.norm(left - right) / np.linalg.norm(eyes[0] - eyes[1]) == pytest.approx(factor, abs=0.07)


def test_a_zoom_enlarges_the_whole_subject_around_a_point_that_stays(cats):
    editor = posable.Editor(cats, seed=1)
    before, still, far = editor.image, np.multiply(LEFT_EYE, cats.resolution), np.array([96.0, 32.0])
    editor.zoom(still, 1.12)
    assert locate_patch(before, editor.image, still) == pytest.approx(still, abs=2)
    assert locate_patch(before, editor.image, far) == pytest.approx(still + 1.12 * (far - still), abs=2.5)


def test_sliders_are_in_order_of_effect(cats):
    for kind in ("geometry", "appearance"):
        sliders = [slider for slider in posable.Editor(cats).sliders if slider.kind == kind]
        assert [slider.effect for slider in sliders] == sorted((slider.effect for slider in sliders), reverse=True)
        changes = []
        for slider in (sliders[0], sliders[-1]):
            editor = posable.Editor(cats, seed=9)
            before = editor.image
            editor.set_slider(slider.name, editor.slider_values[slider.name] + 2)
            changes.append(difference(before, editor.image))
        assert changes[0] > 1.5 * changes[1]


def test_a_slider_is_a_column_of_z_and_composes_with_a_drag(cats):
    editor, z = posable.Editor(cats, seed=3, truncation=1), cats.z_for([3])
    assert editor.slider_values["appearance 2"] == pytest.approx(z[0, cats.geometry_dim + 2].item(), abs=1e-2)
    editor.set_slider("geometry 5", 1.5)
    z[0, 5] = 1.5
    torch.testing.assert_close(editor.latent, cats.map(z, truncation=1), atol=1e-2, rtol=0)
    values = editor.slider_values
    editor.drag([((40, 40), (45, 40))])
    dragged = editor.latent
    assert editor.slider_values == values
    editor.set_slider("geometry 5", -1)
    editor.set_slider("geometry 5", 1.5)
    torch.testing.assert_close(editor.latent, dragged)


@pytest.mark.parametrize(("action", "kind"), [("new_pose", "geometry"), ("new_look", "appearance")])
def test_redrawing_one_kind_keeps_the_other(cats, action, kind):
    editor = posable.Editor(cats)
    editor.drag([((40, 40), (45, 40))])
    editor.set_slider("geometry 0", 2)
    editor.set_slider("appearance 0", 2)
    before = editor.latent
    getattr(editor, action)(seed=5)
    fresh = posable.Editor(cats, seed=5)
    assert torch.equal(editor.latent, torch.where(cats.generator.columns_of(kind), fresh.latent, before))
    for name in ("geometry 0", "appearance 0"):
        expected = fresh.slider_values[name] if name.startswith(kind) else 2
        assert editor.slider_values[name] == pytest.approx(expected, abs=1e-3)


TINY = tiny_model()


@given(st.lists(st.sampled_from(["new_pose", "new_look", "slide", "drag", "undo", "redo"]), max_size=10))
def test_history_behaves_as_a_list_with_a_cursor(actions):
    editor = posable.Editor(TINY)
    states, cursor = [editor.latent], 0
    for action in actions:
        if action in ("undo", "redo"):
            getattr(editor, action)()
            cursor = min(max(cursor + (1 if action == "redo" else -1), 0), len(states) - 1)
        else:
            if action == "slide":
                editor.set_slider("geometry 1", 1, commit=False)
                editor.set_slider("geometry 1", cursor / 5)
            elif action == "drag":
                editor.drag([((16, 16), (16 + cursor % 2, 16))])
            else:
                getattr(editor, action)()
            cursor += 1
            states[cursor:] = [editor.latent]
        assert torch.equal(editor.latent, states[cursor])
        assert (editor.can_undo, editor.can_redo) == (cursor > 0, cursor < len(states) - 1)


def test_what_it_hands_out_is_a_copy_and_saves_exactly(cats, tmp_path):
    editor = posable.Editor(cats)
    editor.latent.zero_()
    editor.image.paste("red", (0, 0, 50, 50))
    editor.save(tmp_path / "cat.png")
    assert np.array_equal(Image.open(tmp_path / "cat.png"), posable.Editor(cats).image)
