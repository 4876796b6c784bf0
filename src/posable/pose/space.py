"""The pose space of a generator: all that is measured once about how it moves."""

import math
import weakref
from collections.abc import Generator as Steps
from collections.abc import Iterator
from weakref import WeakKeyDictionary

import torch
from torch import Tensor
from torch.nn import functional as F

from posable.core.generator import Generator
from posable.core.terminal import progress_bar
from posable.pose.angles import Angles, Rotation, measure_rotation
from posable.pose.disk_cache import cache_path, read_cached, write_cached
from posable.pose.field import Pose, pose_field, stretch
from posable.pose.flows import as_points, fit_similarities, grid_shape, places_of, relative, relief_of, resized
from posable.pose.motions import agreement_of, natural_motions, usual_flows
from posable.pose.offsets import Offsets
from posable.pose.statistics import Statistics, StatisticsMeter

_VERSION = 4  # of the cached file: raise it whenever the measurement changes
_STATISTICS_PART = 0.75  # of the time that measuring takes
_FLOWS_PART = 0.17

_PEAK_RELIEF = 0.02  # of the picture, for a unit of cost: see `ease`
_OTHER_EASE = 0.5
_DOMINANCE = 0.3  # how much drags favour the larger natural motions, as a power of their strength
_ENDS = (3.0, 2.5, 2.0, 1.5)  # standard deviations: a generator has seen next to nothing beyond the first
_NATURAL_STRETCH = 0.2  # a logarithm: a direction that stretches a generator's own field by more tears the picture
_MOST_SHIFT = 0.07  # of the picture; a longer one would stretch the ear that a turn takes to the edge
_CHANGE_COST = 6e3
_MOST_EVENING = 5.0  # times its own deviation: the most room that a minor axis gets in a local change


class PoseSpace:
    """Holds a generator's natural motions and their flows, its rotation, its field, and the prior of local changes."""

    def __init__(
        self, generator: Generator, statistics: Statistics, flows: Tensor, agreement: Tensor, rotation: Rotation
    ) -> None:
        self.statistics = statistics
        self.flows = flows  # [motions, 2, h, w]: forward, on typical pictures
        self.rotation = rotation
        self.mean = generator.mean_latent()
        self.offsets = Offsets(generator)
        self.motions = natural_motions(generator, self.offsets, statistics)
        self.subject = _subject(generator, statistics)
        self.centre = self.subject.flatten() @ places_of(self.subject) / self.subject.sum()
        self.field = pose_field(generator, self.subject)
        self.reliefs = relief_of(flows, self.subject)
        self.shifts = rotation.readout @ rotation.shifts  # [motions, 2]: what keeps each about the subject's own axis
        self.ease = self._ease(agreement)
        self._usual_field = self.field.of(Pose(self.mean, torch.zeros_like(self.mean)))
        self.angle_ranges = torch.stack([*map(self._angle_range, rotation.amounts)])  # [yaw or pitch, least or most]

        # Local changes lie mostly along the minor axes, so their prior gives every direction of a row the same room.
        deviations = self.offsets.axes.norm(dim=1)
        evened = (deviations.square().mean().sqrt() / deviations).nan_to_num(0).clamp(max=_MOST_EVENING)
        self._room = torch.cat([evened * (slot != generator.field_slot) for slot in self.offsets.slots])
        metric = statistics.change_metric * self._room
        costs, mixing = torch.linalg.eigh((metric @ metric.T).cpu().double())
        self._visible = F.normalize(mixing.T.to(metric) @ metric, dim=1)
        self._shrinkage = (1 - 1 / (1 + _CHANGE_COST * costs.clamp(min=0))).to(metric)

    def _ease(self, agreement: Tensor) -> Tensor:
        """Return the mixtures [2 + motions, motions] of natural motions that a drag gets for a unit of cost.

        The turn and the nod are scaled so that a short drag takes them only by the subject's most prominent part.
        Any other motion counts as far as it moves different pictures alike, as otherwise it changes their subjects.
        """
        reliefs = as_points(torch.tensordot(self.rotation.amounts, self.reliefs, 1))
        forwards = torch.stack([reliefs[0, :, 0], -reliefs[1, :, 1]])
        peaks = (forwards * (self.subject.flatten() > 0.1)).amax(1, keepdim=True).clamp(min=1e-6)
        others = _OTHER_EASE * agreement.square() * self.motions.strengths.cpu() ** _DOMINANCE
        return torch.cat([_PEAK_RELIEF / peaks * self.rotation.amounts, others.diag()])

    def _angle_range(self, per_degree: Tensor) -> Tensor:
        """Return the range of a turn or a nod. It is empty if the generator has no such motion."""
        if not per_degree.any():
            return torch.zeros(2)
        return torch.tensor(self.range_of(self.change_of(F.normalize(per_degree, dim=0)))) / per_degree.norm()

    def range_of(self, direction: Tensor) -> tuple[float, float]:
        """Return how many standard deviations a direction [1, latent_dim] may go each way from the mean."""

        def is_whole(amount: float) -> bool:
            pose = Pose(self.mean + amount * direction, torch.zeros_like(self.mean))
            return stretch(self.field.of(pose)) <= stretch(self._usual_field) + _NATURAL_STRETCH

        least, greatest = (next((side * end for end in _ENDS if is_whole(side * end)), side) for side in (-1.0, 1.0))
        return least, greatest

    def change_of(self, amounts: Tensor) -> Tensor:
        """Return the change [1, latent_dim] of the latent that makes these amounts of the natural motions."""
        return amounts.to(self.mean)[None] @ self.motions.changes

    def amounts_of(self, change: Tensor) -> Tensor:
        """Return how much of each natural motion a change [1, latent_dim] of the latent makes."""
        return (change @ self.motions.readout)[0].cpu()

    def degrees_of(self, latent: Tensor) -> Tensor:
        """Return the yaw and pitch [2] of a latent's subject, from the way that the generator's average one faces."""
        return self.amounts_of(latent - self.mean) @ self.rotation.readout

    def angles_of(self, pose: Pose) -> Angles:
        """Return how a pose's subject is turned, by the latent and by the field."""
        yaw, pitch = self.degrees_of(pose.latent).tolist()
        cosine, sine = self.linear_part(pose)[0].tolist()
        return Angles(yaw, pitch, math.degrees(math.atan2(-sine, cosine)))

    def linear_part(self, pose: Pose) -> Tensor:
        """Return the matrix by which the field's growth and tilt multiply a move [1, 2] of the subject."""
        *_, growth, turn = fit_similarities(relative(self.field.of(pose), self._usual_field), self.subject).tolist()
        return torch.linalg.pinv(torch.tensor([[1 + growth, -turn], [turn, 1 + growth]]))

    def recentring(self, pose: Pose, amounts: Tensor) -> Tensor:
        """Return the amounts [4] of `flows.similarities` that keep natural motions about the subject's own axis.

        Pictures are often aligned by a part, such as the eyes. A turn would then swing the skull about that part.
        """
        earlier = self.amounts_of(pose.drag_offset)
        before, after = (
            _MOST_SHIFT * (each @ self.shifts / _MOST_SHIFT).tanh() for each in (earlier, earlier + amounts)
        )
        return F.pad((after - before) @ self.linear_part(pose), (0, 2))

    def local_responses(self, slopes: Tensor) -> Tensor:
        """Multiply slopes by the covariance of local offsets, which is (I + c B'B)^-1 for the change metric B."""
        amounts = self._room * slopes
        return self._room * (amounts - (amounts @ self._visible.T * self._shrinkage) @ self._visible)

    def length(self, offsets: Tensor) -> Tensor:
        """Return about how many standard deviations each offset moves a slot that draws. Minor axes count for less."""
        return self.offsets.per_slot((offsets * (self._room > 0) / self._room.clamp(min=1)).norm(dim=-1))


_spaces: WeakKeyDictionary[Generator, PoseSpace] = WeakKeyDictionary()
_in_progress: WeakKeyDictionary[Generator, Steps[float, None, dict[str, Tensor]]] = WeakKeyDictionary()


def pose_space(generator: Generator) -> PoseSpace:
    """Return the generator's pose space. The first call for a model measures it, with a progress bar on a terminal."""
    steps = measure_pose_space(generator)
    if (shown := next(steps, None)) is not None:
        with progress_bar("Measuring how this model moves (once)", 1, shown) as advance:
            for done in steps:
                advance(done - shown)
                shown = done
    return _spaces[generator]


def measure_pose_space(generator: Generator) -> Iterator[float]:
    """Measure the pose space unless it is cached, and yield the fraction done. Callers share one measurement."""
    while generator not in _spaces:
        if (done := _advance(generator)) is not None:
            yield done


@torch.inference_mode(False)
@torch.no_grad()
def _advance(generator: Generator) -> float | None:
    """Do the next piece of the measurement and return the fraction done, or finish the space and return None."""
    path = None if generator.runs_users_code else cache_path(generator, "pose-space", _VERSION)
    if generator in _in_progress or not (tensors := read_cached(path) if path else {}):
        # An interrupted piece cannot be resumed, so the measurement is on record only between pieces.
        # An abandoned one must not keep its model alive.
        steps = _in_progress.pop(generator, None) or _measure(weakref.proxy(generator))  # type: ignore[arg-type]
        try:
            done = next(steps)
            _in_progress[generator] = steps
            return done
        except StopIteration as end:
            tensors = end.value
        if path:
            write_cached(path, tensors)
    statistics = Statistics(*(tensors[name].to(generator.device) for name in Statistics._fields))
    rotation = Rotation(*(tensors[name] for name in Rotation._fields))
    _spaces[generator] = PoseSpace(generator, statistics, tensors["flows"], tensors["agreement"], rotation)
    return None


def _measure(generator: Generator) -> Steps[float, None, dict[str, Tensor]]:
    offsets = Offsets(generator)
    meter = StatisticsMeter(generator, offsets)
    yield from (_STATISTICS_PART * done for done in meter.steps())
    motions = natural_motions(generator, offsets, meter.result)
    found = []
    for flow in usual_flows(generator, motions.changes):
        found.append(flow)
        yield (done := _STATISTICS_PART + _FLOWS_PART * len(found) / len(motions.changes))
    subject = _subject(generator, meter.result)
    flows = torch.stack(found)
    usual = {"flows": flows.mean(1), "agreement": agreement_of(flows, subject)}
    rotation = yield from measure_rotation(generator, motions, usual["flows"], subject, done)
    return meter.result._asdict() | rotation._asdict() | usual


def _subject(generator: Generator, statistics: Statistics) -> Tensor:
    return resized(statistics.subject.cpu(), grid_shape(generator.shape))
