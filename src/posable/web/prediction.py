"""The motion along which the page warps a held picture, so that it answers the pointer before the next one is drawn."""

import base64

import cv2
import numpy as np
import torch

from posable.core.sizes import Point
from posable.edit.drag.gesture import Drag
from posable.edit.masks import inner_weights
from posable.editor import Editor
from posable.photo.maps import distances_from, ramp, smoothstep
from posable.pose.flows import as_flow, as_points, gradient_of, places_of, read, relative
from posable.subject.fields import Field
from posable.subject.frame import Frame
from posable.web.protocol import commands, replies

_ONE = 1024  # in the grid's whole numbers
_BLUR = 1.0  # cells: measured flows are noisy, and a warp along them would ripple
_FADE = 0.15  # of the crop: beyond a photo's crop, motion fades out over this distance
_BEND = 0.08  # and around its head, over this
_MOST_REACH = 0.25  # of the model's picture
_UNFOLDED = 0.98  # the fraction of the cells that must not fold over


def predicted_motion(editor: Editor, drag: Drag, grab: commands.Grab, target: Point) -> replies.Motion:
    """Describe how the shown picture, which was solved for `target`, is expected to move as the pointer goes on."""
    assert grab.number is not None
    viewport = editor.session.viewport
    moved = np.subtract(*viewport.crop.normalised(np.array([drag.result.points[0], grab.points[0]])))
    flows = _on_shown_picture(drag.predicted_motion(), moved)
    slopes = torch.stack([gradient_of(flow).square().sum((0, 1)) for flow in flows]).amax(0).sqrt()
    reach = 1 / max(float(slopes.quantile(_UNFOLDED)), 1 / _MOST_REACH)

    cells = np.array([flows.shape[-1], flows.shape[-2]])
    crop = viewport.crop
    is_photo = editor.session.edit.inversion is not None
    bounds = crop.bounds()
    box = Frame.around(bounds.centre, bounds.extent + 2 * is_photo * _FADE * viewport.side)
    width, height = (box.extent / viewport.side * cells.max()).round().astype(int).tolist()
    size = width, height
    places = crop.normalised(Field(np.empty((height, width)), box).places).astype(np.float32)
    turn = flows.new_tensor(crop.matrix[:, :2] / viewport.side)
    turned = torch.einsum("pa,abhw,qb->hwpq", turn, flows, turn).flatten(2).contiguous().numpy()
    grid = Field(turned, crop.box).at(places)
    freedom = np.ones(grid.shape[:2])
    if is_photo:
        freedom = _near_head(editor, places) * ramp(size, _FADE / (1 + 2 * _FADE))
        freedom *= np.pad(np.ones((height - 2, width - 2)), 1)
    if mask := editor.session.mask:
        freedom *= inner_weights(mask.weights, cells.max()).at(places)
    numbers = (np.dstack([grid, freedom]) * _ONE).round().clip(-(2**15), 2**15 - 1).astype("<i2")
    return replies.Motion(
        number=grab.number,
        target=target,
        reach=reach * viewport.side,
        box=box,
        size=size,
        one=_ONE,
        cells=base64.b64encode(numbers.tobytes()).decode(),
    )


def _on_shown_picture(motion: np.ndarray, moved: np.ndarray) -> torch.Tensor:
    """Carry a drag's motion from the picture that it began on to where its point has moved. Return [2, 2, h, w]."""
    flows = torch.tensor(np.stack([cv2.GaussianBlur(each, (0, 0), _BLUR) for each in motion])).permute(0, 3, 1, 2)
    so_far = torch.tensordot(flows.new_tensor(moved), flows, 1)
    back = relative(torch.zeros_like(so_far), so_far)
    return as_flow(read(flows, places_of(back) + as_points(back)), flows)


def _near_head(editor: Editor, places: np.ndarray) -> np.ndarray:
    """Return weights that fall from 1 on the head in a photo, where it now lies, to 0 around it."""
    change = editor.display.renderer.change(editor.session.edit)
    head = Field(change.layers.solid.astype(np.float32), change.layers.moving.box)
    distances = distances_from(change.carried(head) > 0.5) / head.density
    return Field(smoothstep(1 - distances / _BEND), head.box).at(places)
