"""The benchmarks' measures. They see only pictures and import nothing from posable, so it never grades itself.

Points are [K, 2] arrays of x and y, in pixels.
"""

import hashlib
import zipfile
from functools import cache
from itertools import islice

import cv2
import numpy as np
import timm
import torch
from PIL import Image
from platformdirs import user_cache_path
from torchvision.transforms.functional import normalize, to_tensor

_BICUBIC = Image.Resampling.BICUBIC
_FLOW_SIDE = 256
_EMBEDDING_SIDE = 112
_BATCH = 25
_GRID = 16  # DINOv2 patches along each side, when parts are matched
_PATCH = 14  # pixels along each side of a patch
_SEARCH_RADIUS = 3.5  # in patches
_TEMPERATURE = 0.1


def track(before, after, points):
    """Return where points of the first picture lie in the second, by DIS optical flow on grey copies of 256 px."""
    dis = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    dis.setPatchSize(12)
    dis.setFinestScale(0)
    first, second = (np.array(each.convert("L").resize((_FLOW_SIDE, _FLOW_SIDE), _BICUBIC)) for each in (before, after))
    flow = dis.calc(first, second, None)
    pixels_per_cell = np.divide(before.size, _FLOW_SIDE)
    columns, rows = np.float32(points / pixels_per_cell - 0.5).T[:, None]  # OpenCV counts from a pixel's centre
    (motions,) = cv2.remap(flow, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return points + motions * pixels_per_cell


def colour_change(first, second):
    """Return the Wasserstein-1 distance between two pictures' colours at 64 px, averaged over R, G and B, in 0..1."""

    def cumulative_histograms(picture):
        counts = np.reshape(picture.convert("RGB").resize((64, 64), _BICUBIC).histogram(), (3, 256))
        return counts.cumsum(axis=1) / 64**2

    return float(np.abs(cumulative_histograms(first) - cumulative_histograms(second)).sum(axis=1).mean() / 255)


def subject_masks(pictures):
    """Return a Boolean mask of the subject for each of many pictures of one kind of subject.

    It is the first principal component of all their DINOv2 patches, 28 by 28 each, split by Otsu's threshold. The
    subject is the side that holds the middle of the pictures.
    """
    patches = _dinov2_tokens(pictures, 28 * _PATCH)[:, 1:]
    patches /= np.linalg.norm(patches, axis=2, keepdims=True)
    patches -= patches.mean(axis=(0, 1))
    flat = patches.reshape(-1, patches.shape[2])
    maps = (patches @ np.linalg.eigh(flat.T @ flat)[1][:, -1]).reshape(-1, 28, 28)
    maps *= np.sign(maps[:, 10:18, 10:18].mean())
    levels = (255 * (maps - maps.min()) / np.ptp(maps)).astype(np.uint8)
    threshold, _ = cv2.threshold(levels.reshape(-1, 28), 0, 255, cv2.THRESH_OTSU)
    return [cv2.resize(level, picture.size) > threshold for level, picture in zip(levels, pictures, strict=True)]


def layout_change(first, second):
    """Return how far corresponding parts lie apart in two pictures, as a fraction of the width.

    Each DINOv2 patch of the first picture is located in the second by a soft argmax of cosine similarity over the
    patches near it, which works across two different subjects. The soft argmax's own bias, found by locating each
    picture in itself, is subtracted. The displacements are averaged in 25 overlapping windows of 4 by 4 patches, which
    cover the central three quarters, and the result is the mean length of those averages.
    """
    ours, theirs = (_unit_patches(tokens) for tokens in _dinov2_tokens([first, second], _GRID * _PATCH))
    bias = (_locate(ours, ours) + _locate(theirs, theirs)) / 2
    displacements = (_locate(ours, theirs) - bias).reshape(_GRID, _GRID, 2)
    corners = range(2, _GRID - 5, 2)
    windows = [displacements[top : top + 4, left : left + 4].mean(axis=(0, 1)) for top in corners for left in corners]
    return float(np.linalg.norm(windows, axis=1).mean() / _GRID)


def embed(pictures):
    """Return DINOv2 ViT-S/14's class token of each picture at 112 px, [N, 384]."""
    remaining = iter(pictures)
    rows = []
    while batch := list(islice(remaining, _BATCH)):
        rows.append(_dinov2_tokens(batch, _EMBEDDING_SIDE)[:, 0].copy())
    return np.concatenate(rows)


def frechet_distance(pictures, real_zip):
    """Return the Fréchet distance between the `embed` features of some pictures and of all those in a zip.

    It is biased upwards for few pictures, so compare only at equal counts. The manual's figures are of 500.
    """
    features = embed(pictures)
    real_mean, real_covariance = real_statistics(real_zip)
    centred = (features - features.mean(axis=0)) / np.sqrt(len(features) - 1)
    # With C = X'X, the product of the two covariances has the same non-zero eigenvalues as the symmetric X C_real X'.
    cross = np.sqrt(np.linalg.eigvalsh(centred @ real_covariance @ centred.T).clip(min=0)).sum()
    offset = features.mean(axis=0) - real_mean
    return float(offset @ offset + (centred**2).sum() + real_covariance.trace() - 2 * cross)


def real_statistics(real_zip):
    """Return the mean and covariance of the `embed` features of a zip's pictures, cached by the zip's contents."""
    with real_zip.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    cached = user_cache_path("posable-benchmarks", ensure_exists=True) / f"dinov2-{digest}.npy"
    if not cached.is_file():
        with zipfile.ZipFile(real_zip) as archive:
            features = embed(
                Image.open(archive.open(name)) for name in archive.namelist() if not name.endswith(("/", ".txt"))
            )
        np.save(cached, np.vstack([features.mean(axis=0), np.cov(features.T)]))
    statistics = np.load(cached)
    return statistics[0], statistics[1:]


@cache
def _dinov2(side):
    return timm.create_model("vit_small_patch14_dinov2.lvd142m", pretrained=True, img_size=side).eval()


@torch.no_grad()
def _dinov2_tokens(pictures, side):
    """Return [N, 1 + patches, 384] in float64: the class token, then the patches row by row."""
    network = _dinov2(side)
    batch = torch.stack([to_tensor(picture.convert("RGB").resize((side, side), _BICUBIC)) for picture in pictures])
    batch = normalize(batch, network.pretrained_cfg["mean"], network.pretrained_cfg["std"])
    return network.forward_features(batch).double().numpy()


def _unit_patches(tokens):
    centred = tokens[1:] - tokens[1:].mean(axis=0)
    return centred / np.linalg.norm(centred, axis=1, keepdims=True)


def _locate(queries, patches):
    """Return the expected row and column, among `patches`, of each patch of `queries`."""
    places = np.indices((_GRID, _GRID)).reshape(2, -1).T
    is_near = np.linalg.norm(places[:, None] - places, axis=2) <= _SEARCH_RADIUS
    weights = is_near * np.exp(queries @ patches.T / _TEMPERATURE)
    return weights @ places / weights.sum(axis=1, keepdims=True)
