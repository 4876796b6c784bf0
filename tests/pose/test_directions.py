import math

import pytest
import torch
from baselines import tiny_eigengan
from foreign import checkpoint, load_quietly
from support import tiny_model
from torch.nn import functional as F

from posable.core.generator import KINDS
from posable.pose.directions import contrastive_loss, feature_changes, latentclr, sefa


def test_sefa_gives_the_singular_vectors_of_the_layers_that_read_geometry():
    generator = tiny_model().generator
    names = ("flow.style.weight", "pose.amounts.weight")
    weights = torch.cat([weight for name, weight in generator.named_parameters() if name.endswith(names)])
    expected = torch.linalg.svd(F.normalize(weights, dim=1)).Vh[:4]
    rows = generator.geometry_rows(sefa(generator, "geometry", 4).moves)
    assert torch.equal(rows[:, 0], rows[:, -1])
    torch.testing.assert_close(F.cosine_similarity(rows[:, 0], expected).abs(), torch.ones(4), atol=1e-4, rtol=0)
    spread = (F.normalize(rows[:, 0]) @ generator.latent_stats("geometry").axes.T).norm(dim=1)
    torch.testing.assert_close(rows[:, 0].norm(dim=1), spread)


def test_a_stylegans_pose_sliders_are_sefas():
    generator = load_quietly(checkpoint("nvidia-sg2-state-dict")).generator
    torch.testing.assert_close(sefa(generator, "geometry"), generator.directions("geometry"))


def test_the_contrastive_loss_is_the_papers_sum():
    changes = torch.randn(3, 4, 5, generator=torch.Generator().manual_seed(0))

    def likeness(a, b):
        return math.exp(abs(F.cosine_similarity(a, b, dim=0)) / 0.5)

    def loss(i, k):
        positives = sum(likeness(changes[i, k], changes[j, k]) for j in range(3) if j != i)
        negatives = sum(likeness(changes[i, k], changes[j, n]) for j in range(3) for n in range(4) if n != k)
        return -math.log(positives / negatives)

    expected = sum(loss(i, k) for i in range(3) for k in range(4)) / 12
    assert contrastive_loss(torch.einsum("iav,jbv->ijab", changes, changes)).item() == pytest.approx(expected, 1e-5)


def test_latentclr_lowers_its_loss_on_the_real_features_of_unseen_latents(cats):
    with torch.inference_mode():
        trained = latentclr(cats.generator, "geometry", 6)
    unseen = cats.map(cats.z_for(range(6)), 1)

    def loss(moves):
        changes = feature_changes(cats.generator, "geometry", unseen, moves)
        return contrastive_loss(torch.einsum("iav,jbv->ijab", changes, changes))

    own = cats.generator.directions("geometry").moves
    random = F.normalize(torch.randn(6, len(own), generator=torch.Generator().manual_seed(0))) @ own
    assert loss(trained.moves) < loss(random) - 0.1


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("build", [tiny_model, tiny_eigengan, lambda: load_quietly(checkpoint("nvidia-sg2-resnet"))])
def test_latentclr_follows_its_seed_and_its_kind(build, kind):
    generator = build().generator
    first, again, other = (latentclr(generator, kind, 2, seed=seed, steps=5).moves for seed in (1, 1, 2))
    assert torch.equal(first.any(0), generator.columns_of(kind))
    assert torch.equal(first, again) and not torch.allclose(first, other)
