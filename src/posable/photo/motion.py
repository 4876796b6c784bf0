"""How a pose moves the head in a photo. Flows are [h, w, 2] on the layers' grid, in normalised units.

A pose is a turn and a nod, a pose field, and an expression, which is all the rest of the latent's change. The
generator's pictures are often aligned by the eyes, so its own turn swings the skull and the background. Here only the
core follows it, and the motion falls to nothing at the head's outline, as on a solid that turns about its axis.
"""

import math
from functools import cached_property

import cv2
import numpy as np
import torch
from torch import Tensor

from posable.perception.flow import warped
from posable.photo.layers import DENSITY, Layers
from posable.photo.maps import distances_from, nearest, ramp, smoothed, smoothstep
from posable.pose.cost import fine_size
from posable.pose.drawing import Drawing
from posable.pose.feature_flow import chained_flow
from posable.pose.field import NO_FIELD, Pose
from posable.pose.flows import (
    as_flow,
    fit_similarities,
    gradient_of,
    origins,
    places_of,
    read,
    relative,
    relief_of,
    similarity_flow,
)
from posable.pose.space import PoseSpace
from posable.subject.fields import Field

_CORE = (0.025, 0.1)  # of `PoseSpace.subject`: between these, the generator's flow and picture come to be trusted
_PROBE = 0.8  # standard deviations each way, over which this subject's turn and nod are measured
_STEPS = 3  # between two latents, along which features are followed
_SIDES = 0.1  # of the crop: this far beyond the core, the generator's depth is still that of the head's sides
_THIN = 0.14  # of the crop: half the width of the widest part that sticks out of a head
_RIM = 0.07  # of the crop: a turn that fell to nothing within less would tear
_EVEN = 0.035  # of the crop: the deviation of a blur
_FREE = (0.15, 0.03)  # of the crop: so near the core, the head slides over the body, and over the background
_MOST_RECENTRING = 2.0  # times the usual shift of a turn: up to this, a field's shift is taken to belong to the turn
_MOST_SQUEEZE = 0.85  # of a part's width: a turn that takes more would have to hide that part
_MOST_RESHAPING = 0.18  # the root mean square slope of a flow over the subject
_ROUNDING = 2**-10  # of an expression's latent, so that taking a turn out of it leaves it exactly as it was
_ROUNDS = 10


def core_of(space: PoseSpace, latent: Tensor) -> Field:
    """Return weights over the crop for where the generator draws what all its subjects share, such as a face."""
    facing = space.degrees_of(latent) @ space.rotation.amounts
    usual = origins(torch.tensordot(facing, space.flows, 1), places_of(space.subject))
    subject = as_flow(read(space.subject[None], usual), space.subject)[0].numpy()
    weights = smoothstep(np.log(subject / _CORE[0]) / np.log(_CORE[1] / _CORE[0]))
    return Field.around(smoothed(weights, 1) * ramp(weights.shape[::-1], 0.1))


class Motion:
    """Gives the motion of one photo's head for any pose."""

    def __init__(self, drawing: Drawing, space: PoseSpace, fitted: Tensor, layers: Layers) -> None:
        self._drawing = drawing
        self._space = space
        self._fitted = Pose(fitted, torch.zeros_like(fitted))
        self._layers = layers
        self._grid = layers.moving

    def expression_of(self, pose: Pose) -> Tensor:
        """Return the latent that has a pose's expression, and the photo's own angles and pose field."""
        latent = self._space.field.with_field_of(self._unturned(pose), self._fitted).latent
        change = ((latent - self._fitted.latent) / _ROUNDING).round() * _ROUNDING
        return self._fitted.latent + change if change.any() else self._fitted.latent

    def field_change(self, pose: Pose) -> Tensor:
        """Return the part of a pose's change of latent that lies in the generator's own pose field, if it has one."""
        unturned = self._unturned(pose)
        return unturned.latent - self._space.field.with_field_of(unturned, self._fitted).latent

    def facing_alike(self) -> Tensor:
        """Return the latent of the generator's average subject, with the fitted one's angles and pose field."""
        mean = self._fitted._replace(latent=self._space.mean)
        return self._space.field.with_field_of(self._unturned(mean), self._fitted).latent

    def solid_flow(self, pose: Pose) -> np.ndarray:
        """Return the flow from the head in a pose back to the head that has only its expression."""
        whole, rest = self._field_parts(pose)
        turn = None
        if (shift := self._turn_shift(pose, whole)) is not None:
            whole[:2] += shift[0]
            turn = min(1, self.room_to_turn(pose)) * self._turn(pose, shift[1])
        places = self._grid.places
        x, y = places.transpose(2, 0, 1)
        across, down, growth, tilt = whole.where(whole.abs() > 1e-5, 0).tolist()
        flow = np.dstack([across + growth * x + tilt * y, down + growth * y - tilt * x]) + rest
        if turn is not None:
            flow = composed(flow, shown_at(Field(turn, self._grid.box), places) - places)
        return self._taken_up_by_neck(flow) if flow.any() else flow

    def room_to_turn(self, pose: Pose) -> float:
        """Return how many times a pose's turn and nod the photo has the pixels for."""
        degrees = self._degrees(pose.latent - self._fitted.latent)
        if degrees.abs().max() < 1:
            return math.inf
        down, across = np.gradient(self._turn(pose, degrees @ self._space.rotation.shifts), 1 / DENSITY, axis=(0, 1))
        growth, shear = (across[..., 0] + down[..., 1]) / 2, (across[..., 1] + down[..., 0]) / 2
        squeeze = np.hypot((across[..., 0] - down[..., 1]) / 2, shear) - growth
        return _MOST_SQUEEZE / max(float(np.quantile(squeeze[self._layers.solid], 0.98)), 1e-6)

    def room_to_reshape(self, pose: Pose) -> float:
        """Return how many times the change of shape that sliders have given a pose would leave the head its own."""
        space = self._space
        slid = self._unturned(pose.undragged())._replace(field=NO_FIELD)
        flow = torch.tensordot(space.amounts_of(slid.latent - self._fitted.latent), space.reliefs, 1)
        flow = flow - relief_of(space.field.of(slid) - space.field.of(self._fitted), space.subject)
        slopes = gradient_of(flow).square().sum((0, 1))
        return _MOST_RESHAPING / max(float((slopes * space.subject).sum() / space.subject.sum()) ** 0.5, 1e-6)

    def tamed(self, pose: Pose) -> Pose:
        """Return a pose with no more change of shape than there is room for."""
        if (room := self.room_to_reshape(pose)) >= 1:
            return pose
        change = self._unturned(pose.undragged()).latent - self._fitted.latent
        return pose._replace(latent=pose.latent - (1 - room) * change)

    def _turn_shift(self, pose: Pose, field: Tensor) -> tuple[Tensor, Tensor] | None:
        """Return the part of a field's shift that keeps a turn about the head's axis, and all the shift that it needs.

        Drags and rotations put that shift into the field, as far as a picture has room for it, and sliders do not.
        With no turn, return None.
        """
        degrees = self._degrees(pose.latent - self._fitted.latent)
        if degrees.abs().max() < 1e-3:
            return None
        rotation = self._space.rotation
        usual = degrees @ rotation.shifts
        dragged = self._space.recentring(self._fitted, self._degrees(pose.drag_offset) @ rotation.amounts)[:2]
        most = _MOST_RECENTRING * dragged
        given = (-field[:2]).clamp(most.clamp(max=0), most.clamp(min=0))
        return given, given + usual - dragged

    def _turn(self, pose: Pose, shift: Tensor) -> np.ndarray:
        """Return the forward flow of a pose's turn and nod."""
        flows, share = self._depths
        degrees = self._degrees(pose.latent - self._fitted.latent).numpy()
        return np.tensordot(degrees, flows, 1) + share * shift.numpy()

    @cached_property
    def _depths(self) -> tuple[np.ndarray, np.ndarray]:
        """The forward flows [2, h, w, 2] of a degree of yaw and of pitch, and each place's share [h, w, 1] of a shift.

        Over the core they are the generator's own. From there they run smoothly to nothing at the head's outline.
        """
        space, layers, fitted = self._space, self._layers, self._fitted.latent
        core = self._on_grid(layers.core)
        measured = []
        for amounts, shift in zip(space.rotation.amounts, space.rotation.shifts.numpy(), strict=True):
            degrees = _PROBE / max(float(amounts.norm()), 1e-9)
            change = space.change_of(degrees * amounts)
            forth, back = (self._on_grid(self.flow_between(fitted, fitted + each)) for each in (change, -change))
            flow = (forth - back) / (2 * degrees)
            # What lies behind the axis, such as an ear, would have to go behind the head. It stays instead.
            behind = ((flow + shift) @ shift).clip(max=0) / (shift @ shift + 1e-20)
            measured.append(flow - behind[..., None] * shift)
        # An ear or a tuft of hair has no depth of its own to turn by, and goes along with its root.
        thick = distances_from(~layers.solid)
        radius = min(_THIN * DENSITY, thick.max() / 2)
        bulk = layers.solid & (distances_from(thick > radius) <= radius + 1)
        beyond = distances_from(bulk & (core > 0.5)) / DENSITY
        solid = (bulk | (beyond < np.where(layers.body & ~layers.solid, *_FREE) * layers.plain)) & layers.on_photo
        inside = distances_from(~solid) / DENSITY
        trust = (smoothstep(1 - beyond / _SIDES) * smoothstep(inside / _RIM)) ** 4
        known = np.dstack([*measured, np.ones_like(trust)])
        filled = known * trust[..., None]
        for radius in np.geomspace(_SIDES * DENSITY, 1, 3 * _ROUNDS).round().astype(int).tolist():
            filled = cv2.blur((filled + trust[..., None] * (known - filled)) * solid[..., None], (2 * radius + 1,) * 2)
        kept = bulk | (solid & layers.body & ~layers.solid)
        filled = nearest(filled, kept)
        outside = smoothstep(distances_from(kept) / (_RIM * DENSITY) + 0.2)[..., None]
        filled += outside * (cv2.blur(filled, (round(2 * _SIDES * DENSITY),) * 2) - filled)
        # Around the core, any unevenness would kink whiskers and notch ears.
        even = cv2.GaussianBlur(filled, (0, 0), _EVEN * DENSITY)
        filled += (1 - smoothed(core * trust, 2))[..., None] * (even - filled)
        return np.stack([filled[..., :2], filled[..., 2:4]]), filled[..., 4:]

    def _field_parts(self, pose: Pose) -> tuple[Tensor, np.ndarray]:
        """Return a pose's field as amounts [4] of `similarities` and the rest, without what holds the picture's rim."""
        space, field = self._space, self._space.field
        unturned = field.of(self._unturned(pose))
        flow = relative(unturned, field.of(self._fitted))
        if flow.abs().max() < 1e-5:
            return torch.zeros(4), np.zeros((*self._grid.values.shape, 2), np.float32)
        # Around a photo's crop there is more to show, so the rim can go along.
        dragged = relative(unturned, field.of(self._unturned(pose.undragged())))
        similarity, held = field.whole_move(dragged, self._fitted)
        free = flow + similarity_flow(similarity, flow) - held
        whole = fit_similarities(free, space.subject)
        rest = (free - similarity_flow(whole, flow)).permute(1, 2, 0).contiguous().numpy()
        return whole, self._on_grid(Field.around(rest * (np.abs(rest).max() > 1e-4)))

    def _taken_up_by_neck(self, flow: np.ndarray) -> np.ndarray:
        following = self._layers.following.values
        share = following
        for _ in range(_ROUNDS):
            share = (share + warped(following, share[..., None] * flow * DENSITY)) / 2
        return (share * ramp(self._grid.size, 0.05))[..., None] * flow

    def flow_between(self, start: Tensor, end: Tensor) -> Field:
        """Return the flow over the crop from one latent's picture to another's."""
        size = fine_size(self._drawing.generator)

        def features(latent: Tensor) -> Tensor:
            is_fitted = torch.allclose(latent, self._fitted.latent, atol=1e-6)
            return self._fitted_features if is_fitted else self._drawing.features(latent, size)

        return Field.around(chained_flow(features, start, end, _STEPS).numpy())

    @cached_property
    def _fitted_features(self) -> Tensor:
        return self._drawing.features(self._fitted.latent, fine_size(self._drawing.generator))

    def _degrees(self, change: Tensor) -> Tensor:
        return self._space.degrees_of(self._space.mean + change)

    def _unturned(self, pose: Pose) -> Pose:
        turned = self._degrees(pose.latent - self._fitted.latent) @ self._space.rotation.amounts
        return pose._replace(latent=pose.latent - self._space.change_of(turned))

    def _on_grid(self, field: Field) -> np.ndarray:
        return field.on(self._grid.box, self._grid.size)


def composed(first: np.ndarray, then: np.ndarray) -> np.ndarray:
    """Return the flow that follows one flow on the layers' grid, and then another from where that leads."""
    return first + warped(then, first * DENSITY)


def shown_at(flow: Field, sources: np.ndarray) -> np.ndarray:
    """Return the places [h, w, 2] from which a flow leads to these, by damped fixed-point iteration."""
    places = sources - flow.at(sources)
    for _ in range(2 * _ROUNDS):
        places = places + 0.5 * (sources - places - flow.at(places))
    return places
