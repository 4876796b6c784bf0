"""Working out what a pose does to a photo: the head's motion, and the parts that the generator must draw."""

from collections.abc import Callable
from functools import cache, cached_property, partial
from typing import NamedTuple

import cv2
import numpy as np
import torch
from PIL import Image
from torch import Tensor

from posable.core.pictures import pixels_on_white, without_alpha
from posable.core.sizes import fitted_size
from posable.perception.flow import dis_flow, warped
from posable.photo.change import Change
from posable.photo.flaws import bending, covering, smearing
from posable.photo.inversion import Inversion
from posable.photo.layers import DENSITY, grid_around, layers_of
from posable.photo.maps import grown, smoothed, smoothstep
from posable.photo.motion import Motion, composed, core_of
from posable.photo.painting import Painter, Pictures
from posable.pose.drawing import Draw, Drawing
from posable.pose.field import NO_FIELD, Pose
from posable.pose.space import pose_space
from posable.subject.fields import Field

_OVERSAMPLING = 1.5  # of the photo's pixels by the paint, which is moved once more
_FLOW_SIDE = 192
_FINENESS = (2, 3)  # the least and the most pixels along a cell of the layers, in which strands are sought
_TRUNCATED = 0.5  # of the way to the average subject
_EVEN = 0.025  # of the crop: a flow that follows the shape of the fit's lips would kink them as they move
_LARGEST_HEAD = 0.6  # of the crop's sides: the radii of the oval beyond which a guessed head does not reach
_MOST_TAKEN = 0.75  # of a pixel's distance from the photo's edge: how far towards that edge its source may lie

_SMEARED = "The head uncovers a busy background, which may be smeared there. Move it less far."
_BENT = "The body bends visibly to follow the head. Move it less far."
_COVERED = "Glasses, hair or a hand cover the part that changes, so it may not follow. Look closely."

_Sketch = Callable[[Tensor], Tensor]


class _Expression(NamedTuple):
    latent: Tensor
    is_sketched: bool
    flow: Field
    is_covered: bool  # by glasses, hair or a hand
    paint: Callable[[], np.ndarray | None]


class PasteBack:
    """Gives the changes that poses make to one subject of a photo, and keeps what they all need."""

    def __init__(self, inversion: Inversion, subject: Field | None, drawing: Drawing, untuned: Draw) -> None:
        """`subject` is the mask of the whole subject, as found or as the user has corrected it.

        Motion is read from `drawing`. Paint comes from `untuned`, as a tuned generator forgets what its photo lacks.
        """
        self.inversion = inversion
        self.subject = subject
        self._untuned = untuned
        box, size = grid_around(inversion.crop)
        places = Field(np.empty(size[::-1]), box).places
        self._pixels = inversion.crop.to_pixels(places).astype(np.float32)
        self._to_far_edges = np.array(inversion.photo.size, np.float32) - self._pixels
        on_photo = np.minimum(self._pixels, self._to_far_edges).min(2) >= 0
        head, body = _head_and_body(inversion, subject, Field(places, box))
        space = pose_space(inversion.untuned)
        fineness = int(np.clip(inversion.crop.frame.extent.max() / DENSITY, *_FINENESS))
        pixels = pixels_on_white(
            inversion.crop.cut(inversion.photo.pixels, (fineness * size[0], fineness * size[1]), box)
        )
        self.layers = layers_of(pixels, on_photo, Field(head, box), body, core_of(space, inversion.latent))
        self.motion = Motion(drawing, space, inversion.latent, self.layers)
        self._paintable = Field(smoothed(head, 1) * (1 - grown(self.layers.front.values, 1)), box)
        side = round(_OVERSAMPLING * inversion.crop.frame.extent.max())
        self._paint_size = fitted_size(inversion.untuned.shape[::-1], max(side, 64))
        self._expressions: list[_Expression] = []  # the latest, which stay the same while the head turns

    def flow(self, pose: Pose) -> np.ndarray:
        """Return the flow on the layers' grid from the head in a pose back to the photo."""
        return self._flows(pose, None)[0]

    def posed(self, pose: Pose, sketch: _Sketch | None = None) -> tuple[np.ndarray, np.ndarray | None]:
        """Return a pose's flow, and its paint over the crop. `sketch` draws more quickly."""
        flow, solid_flow, expression = self._flows(pose, sketch)
        paint = None if expression is None else expression.paint()
        if paint is not None and solid_flow.any():
            moves = Field(solid_flow, self.layers.moving.box).on(self.inversion.crop.box, self._paint_size)
            paint = warped(paint, moves * np.float32(max(self._paint_size)))
        return flow, paint

    def flaw(self, pose: Pose) -> str | None:
        """Say what, if anything, is likely to spoil the photo in a pose."""
        if flaw := self.flaw_of_moving(pose):
            return flaw
        expression = self._flows(pose, None)[2]
        return _COVERED if expression and expression.is_covered else None

    def flaw_of_moving(self, pose: Pose) -> str | None:
        """Do likewise for the head's motion as a solid alone, which draws nothing."""
        flow = self.held_at_edges(self.motion.solid_flow(self.motion.tamed(pose)))
        change = Change(self.layers, Field(flow, self.layers.moving.box) if flow.any() else None)
        return _SMEARED if smearing(change) > 1 else _BENT if bending(change) > 1 else None

    def _flows(self, pose: Pose, sketch: _Sketch | None) -> tuple[np.ndarray, np.ndarray, _Expression | None]:
        """Return a pose's whole flow, the part that moves the head as a solid, and its expression if it has one."""
        pose = self.motion.tamed(pose)
        solid = self.motion.solid_flow(pose)
        if (latent := self.motion.expression_of(pose)) is self.inversion.latent:
            return self.held_at_edges(solid), solid, None
        alike = (each for each in self._expressions if each.is_sketched == (sketch is not None))
        expression = next((each for each in alike if torch.equal(each.latent, latent)), None)
        expression = expression or self._expression(latent, sketch)
        self._expressions = [expression, *(each for each in self._expressions if each is not expression)][:3]
        grid = self.layers.moving
        return self.held_at_edges(composed(solid, expression.flow.on(grid.box, grid.size))), solid, expression

    def _expression(self, latent: Tensor, sketch: _Sketch | None) -> _Expression:
        if sketch is None:
            posed = self._drawn(latent)
        else:  # only its change is near the full picture's
            new, old = (self._values(sketch(each)) for each in (latent, self.inversion.latent))
            posed = self._unposed + new - old
        truncation, to_typical = self._typical
        flow = self.motion.flow_between(latent + truncation, self.inversion.latent + truncation)
        flow = Field(flow.at(flow.places + to_typical.values), flow.box)
        if not self.inversion.tuned:  # or these pictures would not be those of the features
            flow = _refined(flow, posed, self._unposed)
        worn = smoothstep(3 * smoothed(self._painter.worn.on(flow.box, flow.size), 1))
        flow = Field(flow.values * self.layers.core.on(flow.box, flow.size)[..., None], flow.box)
        is_covered = covering(flow, np.maximum(worn, self.layers.front.on(flow.box, flow.size))) > 1
        flow = Field(flow.values * (1 - worn)[..., None], flow.box)
        return _Expression(
            latent, sketch is not None, flow, is_covered, cache(partial(self._painter.paint, posed, flow))
        )

    @cached_property
    def _unposed(self) -> np.ndarray:
        return self._drawn(self.inversion.latent)

    def _drawn(self, latent: Tensor) -> np.ndarray:
        """Draw a pose on a more typical subject, laid over the fitted one, which gave up crisp detail for likeness."""
        truncation, to_typical = self._typical
        cells = to_typical.on(to_typical.box, self._paint_size) * np.float32(max(self._paint_size))
        return warped(self._values(self._untuned(latent + truncation, NO_FIELD)), cells, cv2.INTER_CUBIC)

    @cached_property
    def _typical(self) -> tuple[Tensor, Field]:
        """The change that truncates the fitted latent, and the flow from the fit to that subject."""
        truncation = _TRUNCATED * (self.motion.facing_alike() - self.inversion.latent)
        flow = self.motion.flow_between(self.inversion.latent, self.inversion.latent + truncation)
        return truncation, Field(smoothed(flow.values, _EVEN * flow.density), flow.box)

    @cached_property
    def _painter(self) -> Painter:
        crop = self.inversion.crop
        seen = pixels_on_white(crop.cut(self.inversion.photo.pixels, self._paint_size)).astype(np.float32)
        size = fitted_size(self._paint_size, 2 * DENSITY)
        trust = Field(self.layers.core.on(crop.box, size) * self._paintable.on(crop.box, size), crop.box)
        latents = self.inversion.latent, self.motion.facing_alike()
        fitted, usual = (self._values(self._untuned(each, NO_FIELD)) for each in latents)
        return Painter(
            Pictures(seen, fitted, self._unposed, usual), trust, max(1, max(self._paint_size) / crop.frame.extent.max())
        )

    def _values(self, picture: Tensor) -> np.ndarray:
        values = (without_alpha(picture)[0].clamp(-1, 1) * 127.5 + 127.5).expand(3, -1, -1).permute(1, 2, 0)
        filtering = cv2.INTER_AREA if max(picture.shape[2:]) > max(self._paint_size) else cv2.INTER_CUBIC
        return cv2.resize(values.contiguous().cpu().numpy(), self._paint_size, interpolation=filtering)

    def held_at_edges(self, flow: np.ndarray) -> np.ndarray:
        """Return a flow that takes no pixel from beyond the photo, but stretches what lies near its edge."""
        linear = self.inversion.crop.matrix[:, :2].astype(np.float32)
        moves = flow @ linear.T
        room = _MOST_TAKEN * np.where(moves < 0, self._pixels, self._to_far_edges)
        excess = np.square(np.square(moves / room.clip(min=1e-2)))
        return moves / np.sqrt(np.sqrt(1 + excess)) @ np.linalg.inv(linear).T  # a soft minimum of the move and the room


def _refined(flow: Field, posed: np.ndarray, fitted: np.ndarray) -> Field:
    """Correct the flow of the generator's features by optical flow between its pictures, by a cell at most.

    Features under-read a small part's move. What they miss would be painted, and lie beside the photo's own part.
    """
    size = fitted_size(posed.shape[1::-1], _FLOW_SIDE)
    new, old = (
        cv2.resize(each.clip(0, 255), size, interpolation=cv2.INTER_AREA).astype(np.uint8) for each in (posed, fitted)
    )
    first = flow.on(flow.box, size)
    further = dis_flow(Image.fromarray(new), Image.fromarray(warped(old, first * max(size))), max(size))
    further = smoothed(further / np.maximum(flow.density * np.linalg.norm(further, axis=2, keepdims=True), 1), 2)
    return Field(further + warped(first, further * max(size)), flow.box)


def _head_and_body(inversion: Inversion, subject: Field | None, grid: Field) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the weights of the head on a grid of places, and the whole subject's if the head's outline is known."""

    def on_grid(mask: Field) -> np.ndarray:
        return np.float32(1 / 255) * mask.on(grid.box, grid.size)

    box = inversion.crop.box
    oval = (np.linalg.norm((grid.values - box.centre) / box.extent, axis=2) < _LARGEST_HEAD).astype(np.float32)
    if subject is None:
        return oval, None
    body = on_grid(subject)
    if inversion.head is None or inversion.subject is None:
        return body * oval if (body * oval > 0.5).any() else oval, None
    added = (body - on_grid(inversion.subject)).clip(min=0) * oval
    head = np.minimum(body, np.maximum(on_grid(inversion.head), added))
    return (head, body) if (head > 0.5).any() else (oval, None)
