"""The motion along which the page warps a held picture, so that it answers the pointer before the next one is drawn."""

import base64
from typing import Literal

import cv2
import numpy as np
import torch

from posable.core.sizes import Point, Size
from posable.edit.drag.gesture import Drag
from posable.editor import Editor
from posable.photo.change import ramp, smoothstep
from posable.pose.flows import as_flow, as_points, gradient_of, places_of, read, relative
from posable.subject.frame import Frame, cut
from posable.web.protocol import commands, replies

_ONE = 1024  # in the grid's whole numbers
_BLUR = 1.0  # cells: measured flows are noisy, and a warp along them would ripple
_FADE = 0.15  # of the crop: around a photo's subject, and beyond the crop, motion fades out over this distance
_MOST_REACH = 0.25  # of the model's picture
_UNFOLDED = 0.98  # the fraction of the cells that must not fold over


def predicted_motion(editor: Editor, drag: Drag, grab: commands.Grab, target: Point) -> replies.Motion:
    """Describe how the shown picture, which was solved for `target`, is expected to move as the pointer goes on."""
    assert grab.number is not None
    viewport = editor.session.viewport
    moved = np.subtract(drag.result.points[0], grab.points[0]) / viewport.side
    flows = _on_shown_picture(drag.predicted_motion(), moved)
    slopes = torch.stack([gradient_of(flow).square().sum((0, 1)) for flow in flows]).amax(0).sqrt()
    reach = 1 / max(float(slopes.quantile(_UNFOLDED)), 1 / _MOST_REACH)

    cells = np.array([flows.shape[-1], flows.shape[-2]])
    rim = np.ceil(_FADE * cells).astype(int) * (editor.session.edit.inversion is not None)
    grid = _padded(flows.flatten(0, 1).permute(1, 2, 0).numpy(), rim, "edge")
    size = grid.shape[1], grid.shape[0]
    box = Frame.around(viewport.frame.centre, viewport.frame.extent * size / cells)
    freedom = np.ones(grid.shape[:2])
    if rim.any():
        freedom = _near_subject(editor, box, size, cells) * ramp(size, _FADE / (1 + 2 * _FADE))
        freedom *= _padded(np.ones((size[1] - 2, size[0] - 2)), np.array([1, 1]), "constant")
    if mask := editor.session.mask:
        freedom *= _padded(_within(mask.weights, cells), rim, "constant")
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


def _near_subject(editor: Editor, box: Frame, size: Size, cells: np.ndarray) -> np.ndarray:
    """Return weights that fall from 1 on a photo's subject, where it now lies, to 0 on its background."""
    shown = editor.display.subject(preview=True)
    assert shown is not None
    background = cut(np.asarray(shown), box.scaled(editor.size, shown.size), size) < 128
    distances = cv2.distanceTransform(background.astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    return smoothstep(1 - distances / (_FADE * cells.max()))


def _within(weights: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Return a mask's weights for each cell. They are 0 where the page's interpolation would reach outside the mask."""
    span = 2 * int(np.ceil(max(weights.shape) / cells.max())) + 1
    inner = cv2.erode(weights, np.ones((span, span)))
    return cv2.resize(inner, cells.tolist(), interpolation=cv2.INTER_NEAREST_EXACT)


def _padded(values: np.ndarray, rim: np.ndarray, mode: Literal["edge", "constant"]) -> np.ndarray:
    across, down = rim.tolist()
    return np.pad(values, [(down, down), (across, across), (0, 0)][: values.ndim], mode)
