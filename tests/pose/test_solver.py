"""The solver's first step, its limits and what it keeps between the steps of a drag, on the bundled cats."""

import pytest
import torch

import posable
from posable.edit.renderer import Renderer
from posable.pose.angles import Angles
from posable.pose.field import Pose
from posable.pose.plan import Constraints, Planner
from posable.pose.rotation import rotated
from posable.pose.solver import Solver
from posable.pose.space import pose_space


@pytest.fixture(scope="module")
def cats():
    """The default model, which has learned to turn."""
    return posable.load()


def solver_for(model, **options):
    latent = model.generator.mean_latent()
    return Solver(pose_space(model.generator), Renderer(model.generator), Pose(latent, 0 * latent), **options)


def drag(point, move):
    return Constraints(torch.tensor([point]), torch.tensor([move]), torch.ones(1))


NOSE_ACROSS = drag((0.5, 0.68), (0.06, 0))


def test_earlier_drags_leave_no_trace_in_a_solver(cats):
    used = solver_for(cats)
    for earlier in (drag((0.36, 0.5), (0, 0.02)), drag((0.5, 0.68), (-0.03, 0))):
        used.solve(earlier)
        torch.testing.assert_close(used.solve(NOSE_ACROSS), solver_for(cats).solve(NOSE_ACROSS))


def test_a_first_step_that_overshoots_is_tried_and_cut_back(cats):
    space = pose_space(cats.generator)

    def yaw_after(degrees):
        change = space.change_of(degrees * space.rotation.amounts[0])
        pose, _ = solver_for(cats).solve(NOSE_ACROSS, lambda _: change)
        return space.angles_of(pose).yaw

    usual = space.angles_of(solver_for(cats).solve(NOSE_ACROSS).pose).yaw
    assert usual > 3
    assert yaw_after(1.5 * usual) == pytest.approx(usual, rel=0.2)


def test_two_points_as_near_as_the_eyes_tilt_the_whole_subject(cats):
    space = pose_space(cats.generator)
    eyes = Constraints(torch.tensor([[0.39, 0.5], [0.61, 0.5]]), torch.tensor([[0, 0.02], [0, -0.02]]), torch.ones(2))
    plan = Planner(space, Pose(space.mean, 0 * space.mean)).plan(eyes)
    assert float(plan.similarity[3]) == pytest.approx(0.02 / 0.11, rel=0.1)


def test_a_further_limit_stops_drags_and_rotations(cats):
    space = pose_space(cats.generator)

    def allows(pose):
        return space.angles_of(pose).yaw < 2

    start = Pose(space.mean, 0 * space.mean)
    dragged, _ = solver_for(cats, allows=allows).solve(NOSE_ACROSS)
    for pose in (dragged, rotated(cats.generator, start, space.mean, Angles(10, 0, 0), allows)):
        assert 1 < space.angles_of(pose).yaw < 2.2
