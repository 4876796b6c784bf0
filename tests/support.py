"""Small pictures, models and processes that tests in several folders build on."""

import io
import re
import signal
import subprocess
import sys
import warnings
from contextlib import chdir, contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from unittest import mock

import cv2
import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw

from posable.cli.app import main
from posable.core.card import Card
from posable.core.model import Model
from posable.models.generators.lcgan.config import LCGANConfig
from posable.models.generators.lcgan.generator import LCGAN

REPOSITORY = Path(__file__).resolve().parents[1]
SHARED = REPOSITORY.parent / "shared"
POSABLE = [sys.executable, "-m", "posable"]
CAT_BOX = (330, 60, 586, 316)

needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the shared sample files are not beside this checkout")


def draw_picture(seed, size=(48, 40)):
    random = np.random.default_rng(seed)
    image = Image.new("RGB", size, tuple(random.integers(0, 80, 3)))
    x, y = random.uniform(0.4, 0.6, 2) * size
    radius = min(size) / 4
    ImageDraw.Draw(image).ellipse((x - radius, y - radius, x + radius, y + radius), tuple(random.integers(160, 256, 3)))
    return image


def write_pictures(folder, count, size=(48, 40)):
    folder.mkdir(parents=True, exist_ok=True)
    for seed in range(count):
        draw_picture(seed, size).save(folder / f"{seed:03d}.png")
    return folder


def tiny_model(blocks="compact", levels=4, channels=3, gated_size=0):
    torch.manual_seed(0)
    config = LCGANConfig(
        blocks=blocks,
        widths=(8,) * levels,
        geometry_mapping=(4, 6),
        appearance_mapping=(5, 7, 7),
        mapping_lr_multiplier=0.5,
        max_flow=0.1,
        channels=channels,
        gated_size=gated_size,
    )
    return Model(LCGAN(config).requires_grad_(False), Card())


def difference(a, b):
    return np.abs(np.asarray(a, float) - np.asarray(b, float)).mean()


def assert_changed_alike(photo, one, other):
    """Check that two edits of a photo, which may be pasted back in different ways, go the same way and as far."""
    new, old = (np.subtract(each, photo, dtype=float).ravel() for each in (one, other))
    assert new @ old > 0.4 * np.linalg.norm(new) * np.linalg.norm(old)
    assert 0.6 < np.linalg.norm(new) / np.linalg.norm(old) < 1.7


def locate_patch(before, after, point):
    """Return where the patch around a point went. It uses template matching, which the product does not."""
    x, y = map(round, point)
    half = before.width // 12
    patch = np.asarray(before.convert("RGB"))[y - half : y + half, x - half : x + half]
    scores = cv2.matchTemplate(np.asarray(after.convert("RGB")), patch, cv2.TM_CCOEFF_NORMED)
    reach = before.width // 8
    rows, columns = np.indices(scores.shape) + half
    scores[(abs(columns - x) > reach) | (abs(rows - y) > reach)] = -1
    return np.array([columns.flat[scores.argmax()], rows.flat[scores.argmax()]]) + np.subtract(point, (x, y))


def run_cli(*arguments, **options):
    return subprocess.run([*POSABLE, *map(str, arguments)], capture_output=True, text=True, timeout=300, **options)


def run_cli_here(*arguments, cwd="."):
    """Do as `run_cli` does in this process, which has imported PyTorch already, and so save seconds."""
    with (
        mock.patch.object(sys, "argv", command := ["posable", *map(str, arguments)]),
        chdir(cwd),
        redirect_stdout(io.StringIO()) as stdout,
        redirect_stderr(io.StringIO()) as stderr,
        warnings.catch_warnings(),
        pytest.raises(SystemExit) as ended,
    ):
        main()
    return subprocess.CompletedProcess(command, ended.value.code or 0, stdout.getvalue(), stderr.getvalue())


@contextmanager
def running(*arguments, **options):
    command = [*POSABLE, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_for_line(process, pattern):
    seen = []
    for line in process.stdout:
        seen.append(line)
        if match := re.search(pattern, line):
            return match
    raise AssertionError(f"the process ended without printing {pattern}: {''.join(seen)}")


@contextmanager
def serving(*arguments, port=0):
    """Run `posable edit` in a process. Yield its address, with the token, and check that it then stops cleanly."""
    with running("edit", *arguments, "--no-browser", "--port", port) as process:
        yield wait_for_line(process, r"http://\S+")[0]
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=30)[0] == ""
        assert process.returncode == 0


def transformer_answer(model, latent, point, move):
    """Return the change that a model's transformer alone proposes, for one point and its move in pixels."""
    generator, transformer = model.generator, model.transformer
    points, moves = (latent.new_tensor([each]) / model.resolution for each in (point, move))
    with torch.no_grad():
        features = generator.features(latent, transformer.feature_size)[0]
        rows = transformer.propose(generator.geometry_rows(latent)[0], features, points, moves, 1.0)
    return generator.geometry_change(rows[None])
