"""Compares the distances with those of torch-fidelity and torchmetrics, on sets that span several chunks."""

import numpy as np
import pytest
import torch
from torch_fidelity import metric_fid, metric_prc
from torchmetrics.image.kid import poly_mmd

from posable.evaluate.distances import diversity, fraction_in_manifold, frechet_distance, kernel_distance
from posable.evaluate.features import Features


def stored(rows):
    features = Features()
    for part in rows.split(700):
        features.append(part)
    return features


def two_sets(counts, width, seed=0):
    random = torch.Generator().manual_seed(seed)
    first, second = (torch.randn(count, width, generator=random) for count in counts)
    return first + 1, second * torch.linspace(0.5, 1.5, width) + 1.3


@pytest.mark.parametrize(("counts", "width"), [((2100, 1300), 24), ((12, 30), 48)])
def test_the_frechet_distance_is_torch_fidelitys(counts, width):
    sets = two_sets(counts, width)
    statistics = (metric_fid.fid_features_to_statistics(rows.double()) for rows in sets)
    (expected,) = metric_fid.fid_statistics_to_metric(*statistics, verbose=False).values()
    assert frechet_distance(*map(stored, sets)).value == pytest.approx(expected, rel=1e-6)
    assert frechet_distance(stored(sets[0]), stored(sets[0])).value == pytest.approx(0, abs=1e-9)


def test_the_kernel_distance_is_torchmetrics():
    sets = two_sets((1300, 1300), 24)
    expected = poly_mmd(*(rows.double() for rows in sets)).item()
    assert kernel_distance(*map(stored, sets)).value == pytest.approx(expected, rel=1e-5)


def test_precision_and_recall_are_torch_fidelitys():
    samples, real = two_sets((2100, 1300), 8)
    precision, recall = metric_prc.calculate_precision_recall_full(samples, real)
    assert abs(precision - recall) > 0.02
    assert fraction_in_manifold(stored(samples), stored(real)).value == pytest.approx(precision, abs=1e-6)
    assert fraction_in_manifold(stored(real), stored(samples)).value == pytest.approx(recall, abs=1e-6)


@pytest.mark.parametrize("measure", [frechet_distance, kernel_distance, lambda first, _: diversity(first)])
def test_the_standard_error_is_the_spread_of_repeated_runs(measure):
    values, errors = np.transpose([measure(*map(stored, two_sets((200, 150), 6, seed))) for seed in range(60)])
    assert errors.mean() == pytest.approx(values.std(), rel=0.25)
