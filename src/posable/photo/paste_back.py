"""Working out what a pose does to a photo: the head's motion, and the parts that the generator must draw."""

from collections.abc import Callable
from functools import cached_property

import cv2
import numpy as np
from PIL import Image
from torch import Tensor

from posable.core.pictures import on_white, without_alpha
from posable.core.sizes import fitted_size
from posable.perception.flow import warped
from posable.photo.inversion import Inversion
from posable.photo.layers import DENSITY, grid_around, layers_of
from posable.photo.maps import grown, smoothed, smoothstep
from posable.photo.motion import Motion, composed, core_of
from posable.photo.painting import Painter
from posable.pose.drawing import Drawing
from posable.pose.field import NO_FIELD, Pose
from posable.pose.space import pose_space
from posable.subject.fields import Field

_OVERSAMPLING = 1.5  # of the photo's pixels by the paint, which is moved once more
_PLAINER = 0.5  # of the way to the average look
_LARGEST_HEAD = 0.6  # of the crop's sides: the radii of the oval beyond which a guessed head does not reach
_MOST_TAKEN = 0.75  # of a pixel's distance from the photo's edge: how far towards that edge its source may lie


class PasteBack:
    """Gives the changes that poses make to one subject of a photo, and keeps what they all need."""

    def __init__(self, inversion: Inversion, subject: Field | None, drawing: Drawing) -> None:
        """`subject` is the mask of the whole subject, as found or as the user has corrected it."""
        self.inversion = inversion
        self.subject = subject
        self._drawing = drawing
        box, size = grid_around(inversion.crop)
        places = Field(np.empty(size[::-1]), box).places
        self._pixels = inversion.crop.to_pixels(places).astype(np.float32)
        self._to_far_edges = np.array(inversion.photo.size, np.float32) - self._pixels
        on_photo = np.minimum(self._pixels, self._to_far_edges).min(2) >= 0
        head, body = _head_and_body(inversion, subject, Field(places, box))
        space = pose_space(inversion.untuned)
        pixels = _rgb(inversion.crop.cut(inversion.photo.pixels, size, box))
        self.layers = layers_of(pixels, on_photo, Field(head, box), body, core_of(space, inversion.latent))
        self.motion = Motion(drawing, space, inversion.latent, self.layers)
        self._paintable = Field(smoothed(head, 1) * (1 - grown(self.layers.front.values, 1)), box)
        side = round(_OVERSAMPLING * inversion.crop.frame.extent.max())
        self.paint_size = fitted_size(inversion.untuned.shape[::-1], max(side, 64))
        self._last: tuple[tuple[bytes, bool], Field, np.ndarray | None] | None = None

    def posed(
        self, pose: Pose, sketch: Callable[[Tensor], Tensor] | None = None
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Return a pose's flow on the layers' grid, and its paint over the crop. `sketch` draws more quickly."""
        pose = self.motion.tamed(pose)
        flow = self.motion.solid_flow(pose)
        expression = self.motion.expression_of(pose)
        if expression is self.inversion.latent:
            return self.held_at_edges(flow), None
        own_flow, paint = self._expression(expression, sketch)
        grid = self.layers.head
        if paint is not None and flow.any():
            moves = Field(flow, grid.box).on(own_flow.box, self.paint_size) * np.float32(max(self.paint_size))
            paint = warped(paint, moves)
        return self.held_at_edges(composed(flow, own_flow.on(grid.box, grid.size))), paint

    def _expression(self, latent: Tensor, sketch: Callable[[Tensor], Tensor] | None) -> tuple[Field, np.ndarray | None]:
        """Return an expression's flow and paint. The last are kept, as they stay the same while the head turns."""
        key = (latent * 1e3).round().cpu().numpy().tobytes(), sketch is None
        if self._last is None or self._last[0] != key:
            flow = self.motion.expression_flow(latent)
            worn = smoothstep(3 * smoothed(self._painter.worn.on(flow.box, flow.size), 1))
            flow = Field(flow.values * (1 - worn[..., None]), flow.box)
            if sketch is None:
                posed = self._drawn(latent)
            else:  # only its change is near the full picture's
                posed = self._fitted + self._values(sketch(latent)) - self._values(sketch(self.inversion.latent))
            self._last = key, flow, self._painter.paint(posed, flow)
        return self._last[1:]

    @cached_property
    def _fitted(self) -> np.ndarray:
        return self._drawn(self.inversion.latent)

    def _drawn(self, latent: Tensor) -> np.ndarray:
        """Draw a pose in a plainer look than the fitted one, which gave up crisp detail to match the photo's light."""
        generator = self.inversion.untuned
        plainer = latent if self.inversion.tuned else latent.lerp(generator.mean_latent(), _PLAINER)
        return self._values(self._drawing.picture(latent.where(generator.columns_of("geometry"), plainer), NO_FIELD))

    @cached_property
    def _painter(self) -> Painter:
        crop = self.inversion.crop
        seen = _rgb(crop.cut(self.inversion.photo.pixels, self.paint_size)).astype(np.float32)
        size = fitted_size(self.paint_size, 2 * DENSITY)
        trust = Field(self.layers.core.on(crop.box, size) * self._paintable.on(crop.box, size), crop.box)
        usual = self._drawn(self.motion.facing_alike())
        return Painter(seen, self._fitted, usual, trust, max(1, max(self.paint_size) / crop.frame.extent.max()))

    def _values(self, picture: Tensor) -> np.ndarray:
        values = (without_alpha(picture)[0].clamp(-1, 1) * 127.5 + 127.5).expand(3, -1, -1).permute(1, 2, 0)
        filtering = cv2.INTER_AREA if max(picture.shape[2:]) > max(self.paint_size) else cv2.INTER_CUBIC
        return cv2.resize(values.contiguous().cpu().numpy(), self.paint_size, interpolation=filtering)

    def held_at_edges(self, flow: np.ndarray) -> np.ndarray:
        """Return a flow that takes no pixel from beyond the photo, but stretches what lies near its edge."""
        linear = self.inversion.crop.matrix[:, :2].astype(np.float32)
        moves = flow @ linear.T
        room = _MOST_TAKEN * np.where(moves < 0, self._pixels, self._to_far_edges)
        excess = np.square(np.square(moves / room.clip(min=1e-2)))
        return moves / np.sqrt(np.sqrt(1 + excess)) @ np.linalg.inv(linear).T  # a soft minimum of the move and the room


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


def _rgb(pixels: np.ndarray) -> np.ndarray:
    return np.asarray(on_white(Image.fromarray(pixels)).convert("RGB"))
