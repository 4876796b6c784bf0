"""What the page shows while the server is still solving a drag. The tests hold the solver back to see it."""

import threading
import time
from contextlib import contextmanager

import cv2
import numpy as np
import pytest
from browsing import Tab, detail
from editor_client import serving_here
from support import CAT_BOX, difference

import posable
from posable.pose.solver import Solver

EYE = np.array([0.35, 0.55])
PATCH, SOUGHT = 40, 180  # half of their sides, in a picture of 1024 px: the patch is as small as an eye
RIGHT = np.array([0.01, 0])
_TWO_FRAMES = "() => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))"


class Gate:
    """Makes each solve wait for its turn while the gate is shut."""

    def __init__(self, solve):
        self._solve = solve
        self._turns = None
        self.arrivals = threading.Semaphore(0)
        self.solves = 0

    def __call__(self, *arguments):
        self.solves += 1
        if turns := self._turns:
            self.arrivals.release()
            turns.acquire()
        return self._solve(*arguments)

    @contextmanager
    def shut(self):
        self._turns = turns = threading.Semaphore(0)
        try:
            yield
        finally:
            self._turns = None
            turns.release(100)

    def let_one_through(self, tab):
        """Finish the solve that waits, and return once the page has its picture."""
        count = tab.page.evaluate("decoded")
        self._turns.release()
        tab.page.wait_for_function("count => decoded > count", arg=count)


@pytest.fixture
def gate(monkeypatch):
    gate = Gate(Solver.solve)
    monkeypatch.setattr(Solver, "solve", lambda *arguments: gate(*arguments))
    return gate


@pytest.fixture
def tab(context, tmp_path, cats):
    with serving_here(tmp_path, cats) as address:
        tab = Tab(context, address)
        tab.page.evaluate("""() => {
          const decode = createImageBitmap;
          window.decoded = 0;
          window.createImageBitmap = (file) => decode(file).finally(() => decoded++);
        }""")
        yield tab


def shown(tab):
    tab.page.evaluate(_TWO_FRAMES)
    return tab.picture(settled=False)


def moved_to(tab, place):
    tab.page.mouse.move(*tab.at(*place))
    return shown(tab)


def way_of(before, after, place):
    """Return how far a place has moved, as fractions of the picture's sides."""
    scale = 1024 / before.width
    before, after = (np.asarray(each.resize((1024, round(scale * each.height)))) for each in (before, after))
    size = np.array(before.shape[1::-1])
    x, y = (place * size).round().astype(int)
    around = after[y - SOUGHT : y + SOUGHT, x - SOUGHT : x + SOUGHT]
    scores = cv2.matchTemplate(around, before[y - PATCH : y + PATCH, x - PATCH : x + PATCH], cv2.TM_CCOEFF_NORMED)
    return (np.array(cv2.minMaxLoc(scores)[3]) + PATCH - SOUGHT) / size


def changed(before, after):
    return (np.asarray(before) != np.asarray(after)).any(2)


@pytest.mark.main_flow
def test_the_picture_follows_the_pointer_before_the_first_solve_and_escape_takes_it_back_at_once(tab, gate):
    before = tab.picture()
    with gate.shut():
        tab.pull(EYE, EYE + 3 * RIGHT)
        assert gate.arrivals.acquire(timeout=60)
        deadline = time.monotonic() + 60
        while shown(tab) == before:  # the answer to the grab may still be on its way
            assert time.monotonic() < deadline
        for move in ((0.03, 0), (0, -0.03)):
            assert way_of(before, moved_to(tab, EYE + move), EYE) == pytest.approx(move, abs=0.01)
        tab.page.keyboard.press("Escape")
        assert shown(tab) == before
        gate.let_one_through(tab)
        assert shown(tab) == before
    tab.page.mouse.up()
    assert (tab.picture(), tab.steps(), gate.solves) == (before, ["Seed 0"], 1)


def test_a_late_picture_and_a_release_never_take_the_point_back_and_stale_targets_are_not_solved(tab, gate, cats):
    before = tab.picture()
    tab.pull(EYE, EYE + 6 * RIGHT)
    tab.settle()
    solves = gate.solves
    with gate.shut():
        moved_to(tab, EYE + 7 * RIGHT)
        assert gate.arrivals.acquire(timeout=60)
        for step in range(8, 12):
            held = moved_to(tab, EYE + step * RIGHT)
        tab.page.mouse.up()
        pictures = [held, shown(tab)]
        gate.let_one_through(tab)
        pictures.append(shown(tab))
    pictures.append(tab.picture())
    for picture in pictures:
        assert way_of(before, picture, EYE) == pytest.approx(11 * RIGHT, abs=0.012)
        assert difference(picture, pictures[-1]) < 0.5 * difference(before, pictures[-1])
    assert gate.solves == solves + 2
    editor = posable.Editor.resume(cats, tab.download("Save session"))
    assert editor.image == pictures[-1]


def test_a_second_drag_does_not_warp_the_pictures_of_the_first(tab, gate):
    tab.pull(EYE, EYE + 6 * RIGHT)
    tab.settle()
    with gate.shut():
        first = moved_to(tab, EYE + 8 * RIGHT)
        tab.page.mouse.up()
        tab.pull((0.5, 0.8), (0.4, 0.9))
        assert shown(tab) == first


def test_a_magnified_picture_follows_the_pointer_as_far(tab, gate):
    for button in ("View", "Magnify", "Magnify", "Drag"):
        tab.press(button)
    tab.pull(EYE, EYE + 6 * RIGHT)
    solved = tab.picture()
    with gate.shut():
        warped = moved_to(tab, EYE + 9 * RIGHT)
    assert way_of(solved, warped, EYE + 6 * RIGHT) == pytest.approx(3 * RIGHT, abs=0.006)


def test_a_pointer_beyond_the_limits_moves_nothing_until_it_comes_back(tab, gate):
    tab.press("Mask")
    tab.stroke((0.3, 0.55), (0.4, 0.55))
    tab.press("Drag")
    tab.pull(EYE, (0.8, 0.55))
    solved = tab.picture()
    with gate.shut():
        for x in (0.99, 0.6):
            assert difference(moved_to(tab, (x, 0.55)), solved) < 0.1


def test_only_the_masked_part_moves(tab, gate, cats):
    tab.press("Mask")
    tab.page.locator("#mask_brush").select_option(label="Large")
    tab.page.mouse.click(*tab.at(*EYE))
    tab.press("Drag")
    tab.pull(EYE, EYE + RIGHT)
    solved = tab.picture()
    with gate.shut():
        warped = moved_to(tab, EYE + 4 * RIGHT)
    tab.page.mouse.up()
    painted = np.asarray(posable.Editor.resume(cats, tab.download("Save session")).mask) > 0
    assert not changed(solved, warped)[~painted].any()
    assert way_of(solved, warped, EYE + RIGHT) == pytest.approx(3 * RIGHT, abs=0.012)


def test_a_photos_subject_moves_and_stays_sharp_while_its_background_rests(tab, gate, photo):
    tab.hand_over("drop", "cat.jpg", photo.read_bytes())
    still = tab.picture()
    left, top, right, bottom = CAT_BOX
    eye = ((left, top) + EYE * (right - left, bottom - top)) / still.size
    tab.pull(eye, eye + 3 * RIGHT)
    solved = tab.picture()
    with gate.shut():
        warped = moved_to(tab, eye + 5 * RIGHT)
    assert way_of(solved, warped, eye + 3 * RIGHT) == pytest.approx(2 * RIGHT, abs=0.005)
    assert detail(warped.crop(CAT_BOX)) > 0.7 * detail(still.crop(CAT_BOX))
    moving = changed(solved, warped)
    moving[max(top - 80, 0) : bottom + 80, max(left - 80, 0) : right + 80] = False
    assert not moving.any()
