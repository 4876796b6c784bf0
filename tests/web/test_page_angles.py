"""The Turn, Nod and Tilt controls, and the ends of the sliders, in a real Chromium."""

import numpy as np
import pytest
from browsing import Tab
from editor_client import serving_here
from playwright.sync_api import expect
from support import difference, locate_patch

import posable
from posable.pose.space import pose_space

NOSE = np.array([0.56, 0.72])


@pytest.fixture(scope="module")
def model():
    return posable.load()


def control(tab, name):
    return tab.page.get_by_role("slider", name=f"{name} angle")


def degrees(tab):
    """Return the angles that the controls stand at, which must be those that their figures show."""
    tab.settle()
    values = [int(control(tab, name).input_value()) for name in ("Turn", "Nod", "Tilt")]
    assert tab.page.locator("#sliders_panel label .value").all_text_contents() == [f"{each}°" for each in values]
    return np.array(values)


def test_the_controls_set_angles_and_follow_a_drag_undo_and_a_new_pose(context, tmp_path, model):
    editor = posable.Editor(model)
    with serving_here(tmp_path, model) as address:
        tab = Tab(context, address)
        expect(tab.page.get_by_role("slider").first).to_have_accessible_name("Turn angle")
        expect(tab.page.locator("#lacking_angles")).to_be_hidden()
        before, first = tab.picture(), degrees(tab)
        assert first == pytest.approx(editor.angles, abs=0.5)

        pictures = []
        for name, angle, change in (("Turn", "yaw", -8), ("Nod", "pitch", -3), ("Tilt", "roll", 10)):
            wanted = round(getattr(editor.angles, angle)) + change
            control(tab, name).fill(str(wanted))
            editor.rotate(**{angle: wanted - getattr(editor.angles, angle)})
            pictures.append(tab.picture())
            assert difference(pictures[-1], editor.image) < 0.5
            assert degrees(tab) == pytest.approx(editor.angles, abs=0.5)
        assert locate_patch(before, pictures[0], 256 * NOSE)[0] < 256 * NOSE[0] - 3
        assert tab.steps() == ["Seed 0", "Rotate", "Rotate", "Rotate"]
        for _ in range(3):
            tab.press("Undo")
        assert degrees(tab).tolist() == first.tolist()

        tab.pull(NOSE, NOSE - np.array([0.05, 0]))
        held = degrees(tab)
        assert held[0] < first[0] - 2
        tab.page.mouse.up()
        assert degrees(tab).tolist() == held.tolist()
        tab.press("Undo")

        for _ in range(4):
            control(tab, "Turn").press("ArrowLeft")
        assert (degrees(tab)[0], tab.steps()) == (first[0] - 4, ["Seed 0", "Rotate"])
        tab.press("New pose, same look")
        editor.new_pose()
        assert degrees(tab) == pytest.approx(editor.angles, abs=0.5)


def test_a_control_that_is_pulled_out_and_back_leaves_no_trace_of_its_way(context, tmp_path, model):
    with serving_here(tmp_path, model) as address:
        tab = Tab(context, address)
        box = control(tab, "Turn").bounding_box()
        pictures = []
        for way in ([0.4], [1, 0, 0.4]):
            tab.page.mouse.move(box["x"] + 0.6 * box["width"], y := box["y"] + box["height"] / 2)
            tab.page.mouse.down()
            for part in way:
                tab.page.mouse.move(box["x"] + part * box["width"], y)
                tab.settle()
            tab.page.mouse.up()
            pictures.append(tab.picture())
            assert tab.steps() == ["Seed 0", "Rotate"]
            assert tab.press("Undo") != pictures[-1]
        assert pictures[0] == pictures[1]


def test_a_model_that_cannot_turn_says_so_and_still_tilts(tab):
    expect(tab.page.locator("#lacking_angles")).to_contain_text("has not learned to turn or nod")
    expect(control(tab, "Turn")).to_be_hidden()
    before = tab.picture()
    control(tab, "Tilt").fill(str(int(control(tab, "Tilt").input_value()) + 12))
    middle = (32, 32, 96, 96)
    errors = [difference(before.rotate(angle).crop(middle), tab.picture().crop(middle)) for angle in (-12, 0, 12)]
    assert np.argmin(errors) == 2


def test_a_pose_slider_and_its_sweep_end_where_the_picture_would_break(context, tmp_path, model):
    editor = posable.Editor(model)
    turn = editor.sliders[0]
    ends = pose_space(model.generator).range_of(turn.direction[None])
    assert -2.5 < ends[0] < 0 < ends[1] < 4
    editor.set_slider(turn.name, -1)
    assert editor.session.sweep(turn.name)[0].slider_values["geometry", turn.name] == ends[0]
    editor.set_slider(turn.name, 5)
    editor.save_session(tmp_path / "far.posable")
    with serving_here(tmp_path / "work", model) as address:
        tab = Tab(context, address)
        slider = tab.page.get_by_role("slider", name=turn.title, exact=True)
        for key, end in zip(("Home", "End"), ends, strict=True):
            slider.press(key)
            editor.set_slider(turn.name, end)
            assert difference(tab.picture(), editor.image) < 0.5
        with tab.page.expect_event("load"):
            tab.hand_over("drop", "far.posable", (tmp_path / "far.posable").read_bytes())
        expect(slider).to_have_value("5")
