"""Finding the mask of a photo's subject, with the probe that was learned from the generator's own pictures."""

import cv2
import numpy as np
from PIL import Image
from torch import Tensor

from posable.core import pictures
from posable.core.generator import Generator
from posable.core.sizes import Size, fitted_size, resized
from posable.perception.matting import colour_logits, dense_crf, grown, guided_filter
from posable.photo.backdrops import without_backdrop
from posable.photo.maps import ramp
from posable.photo.samples import pixels_of
from posable.photo.source import Photo
from posable.photo.subject_probe import fit_probe, hypercolumns, probe_for, scores, snapped
from posable.subject.fields import Field
from posable.subject.frame import Frame, cut

_DENSITY = (48, 320)  # the least and the most cells of the mask along the frame's longer side
_SCALES = (1.125, 2.0)  # at which the probe looks, against the pictures that it learned from
_CRF_SIDE = 96
_CRF_REACH = 0.2  # of the frame
_PRIOR = 0.3  # against a subject where the generator's pictures never have it
_BIAS = 0.18  # against the subject, whose features spread beyond its outline
_OWN_RIDGE = 0.01
_SURE_BACKGROUND = 0.75  # of the background: the part that is least like the subject
_ALIKE = 0.4  # the log ratio from which a colour is the subject's
_OFFSHOOTS = (0.002, 0.06)  # their least and greatest area, against the subject's
_RIM = 0.2
_LEAST_COVER = 0.03  # of the frame
MARGIN = 0.35


def find_subject(generator: Generator, photo: Photo, frame: Frame) -> Field:
    """Return the subject's mask, from 0 to 255, over all of the photo that an edit of this frame can reach.

    If nothing is recognised, the subject is the whole frame.
    """
    reach = Frame.around(frame.centre, (1 + 2 * MARGIN) * frame.extent)
    area = Frame(*np.round(reach).clip(0, photo.size * 2).tolist())
    side = frame.extent.max()
    density = float(np.clip(side, *_DENSITY))
    box = Frame(*((np.array(area) - np.tile(frame.corner, 2)) / side).tolist())
    pixels = on_white(cut(photo.pixels, area, _size(box, density)))
    logits = _logits(generator, pixels, box)
    picture = np.pad(np.ones(_size(frame, density / side)[::-1], np.float32), 1)
    in_frame = Field.around(picture, (1, 1)).on(box, (logits.shape[1], logits.shape[0]))
    body = _main_body(logits > 0, in_frame)
    if (body * in_frame).sum() < _LEAST_COVER * in_frame.sum():
        logits = 12 * in_frame - 6
    else:
        logits = np.where(body == (logits > 0), logits, np.where(body, 3, -3)).astype(np.float32)
        if probe_for(generator).has_backdrop:
            logits = without_backdrop(pixels, logits)
    rough = 1 / (1 + np.exp(-cv2.resize(logits, pixels.shape[1::-1])))
    weights = (1.8 * (guided_filter(pixels, rough, round(density / 29), 60) - 0.5) + 0.5).clip(0, 1)
    weights = weights if (weights > 0.6).any() else rough
    return Field((255 * weights).round().astype(np.uint8), box)


def drawn_subject(generator: Generator, picture: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """Return a generated picture as small RGB floats, and weights of that size where it surely shows its subject."""
    probe = probe_for(generator)
    pixels = pixels_of(picture, probe.size)
    logits = snapped(pixels, scores(hypercolumns(probe.resnet, [pixels]), probe.weights)[0] - 0.3)
    if probe.has_backdrop:
        logits = without_backdrop(pixels, logits)
    shape = _size(Frame(0, 0, *generator.shape[::-1]), max(probe.size) / generator.resolution)
    # At the rim, a drawn body and its background are often one smear.
    weights = cv2.resize(1 / (1 + np.exp(2 - 2 * logits)), shape) * np.square(np.square(ramp(shape, _RIM)))
    return cv2.resize(pixels, shape).astype(np.float32), weights


def on_white(pixels: np.ndarray) -> np.ndarray:
    """Return 8-bit RGB or RGBA pixels as RGB."""
    return np.asarray(pictures.on_white(Image.fromarray(pixels)))


def _logits(generator: Generator, pixels: np.ndarray, box: Frame) -> np.ndarray:
    """Return small logits of the subject. The probe's answers train a second one, on this photo's own textures."""
    probe = probe_for(generator)
    size = fitted_size(_size(box, 0.625 * max(probe.size)), _CRF_SIDE)
    small = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
    reach = _CRF_REACH * max(size) / box.extent.max()
    seen = np.asarray(Image.fromarray(pixels).convert("L").convert("RGB")) if generator.channels == 1 else pixels
    views = [hypercolumns(probe.resnet, [resized(seen, _size(box, scale * max(probe.size)))])[0] for scale in _SCALES]
    general = np.mean([cv2.resize(scores(view, probe.weights), size) for view in views], axis=0)
    general += _PRIOR * (Field.around(probe.usual_mask.cpu().numpy()).on(box, size) - 1) - _BIAS
    first = dense_crf(small, 4 * general, reach, 3)
    signs = np.tanh(cv2.resize(first, views[-1].shape[1::-1]) / 2)
    share = np.clip((signs > 0).mean(), 0.1, 0.9)
    trust = (np.square(signs) + 1e-6) / np.where(signs > 0, share, 1 - share)  # both sides count alike
    own = scores(views[-1], fit_probe(views[-1], np.sign(signs), trust, _OWN_RIDGE))
    # Parts that the generator never draws, such as a back or a bun, often have colours that only the subject has.
    is_background = general < np.quantile(general[first <= max(first.min(), 0)], _SURE_BACKGROUND)
    colours = 2 * (colour_logits(small, first > 2, is_background) - 1).clip(0, 2)
    logits = dense_crf(small, 2 * (general + cv2.resize(own, size)) + colours, reach, 3)
    return np.where(_offshoots(small, logits > 0), np.maximum(logits, 3), logits)


def _offshoots(picture: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return the small patches outside a mask, such as an ear's tip, that have the colours of its inside."""
    is_alike = ~mask & (colour_logits(picture, mask, ~mask) > _ALIKE)
    count, patches, statistics, _ = cv2.connectedComponentsWithStats(is_alike.astype(np.uint8), connectivity=4)
    sizes = statistics[:, cv2.CC_STAT_AREA] / max(mask.sum(), 1)
    # A part of the subject shares much of its outline with the rest. A like-coloured thing behind it merely touches.
    inner, outer = (
        np.bincount(patches[grown(each, 3) & is_alike], minlength=count) for each in (mask, ~(mask | is_alike))
    )
    offshoots = is_alike & ((sizes > _OFFSHOOTS[0]) & (sizes < _OFFSHOOTS[1]) & (inner > 0.6 * outer))[patches]
    # The old outline is doubtful, and would stay as a seam.
    return offshoots | (mask & grown(offshoots, 7))


def _main_body(mask: np.ndarray, in_frame: np.ndarray) -> np.ndarray:
    """Return the connected part of a mask that covers most of the frame, with its small holes filled."""
    count, parts = cv2.connectedComponents(mask.astype(np.uint8))
    cover = np.bincount(parts.ravel(), (in_frame * mask).ravel(), count)
    body = mask & (parts == cover.argmax())
    _, gaps, statistics, _ = cv2.connectedComponentsWithStats((~body).astype(np.uint8))
    is_hole = statistics[:, cv2.CC_STAT_AREA] < 0.05 * body.sum()
    is_hole[np.concatenate([gaps[0], gaps[-1], gaps[:, 0], gaps[:, -1]])] = False
    return body | is_hole[gaps]


def _size(box: Frame, density: float) -> Size:
    width, height = (box.extent * density).round().clip(min=2).astype(int).tolist()
    return width, height
