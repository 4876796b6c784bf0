import copy

import pytest
import pytorch_optimizer
import torch
from stand_in_devices import OnApple

from posable.core.soap import SOAP, WeightGroup
from posable.training.migrations import migrate_soap


def random_gradients(count, shape):
    scales = 1 + torch.arange(torch.Size(shape).numel()).view(shape) / 10  # so that no two eigenvalues are alike
    return scales * torch.randn(count, *shape, generator=torch.Generator().manual_seed(0))


def take_steps(optimizer, gradients):
    (weight,) = optimizer.param_groups[0]["params"]
    for gradient in gradients:
        weight.grad = gradient.clone()
        optimizer.step()
    return weight


def ours(weight, betas=(0.5, 0.99)):
    return SOAP([WeightGroup([weight], True, 0.01)], betas)


def reference(weight, betas=(0.5, 0.99)):
    settings = {"shampoo_beta": 0.95, "weight_decay": 0, "precondition_frequency": 20, "max_precondition_dim": 512}
    return pytorch_optimizer.SOAP([weight], 0.01, betas, **settings)


@pytest.mark.parametrize("shape", [(5,), (4, 4), (3, 600)])
def test_it_takes_the_steps_of_the_published_algorithm(shape):
    gradients = random_gradients(45, shape)
    found, expected = (take_steps(make(torch.zeros(shape)), gradients) for make in (ours, reference))
    torch.testing.assert_close(found, expected, atol=0.02 * expected.abs().max().item(), rtol=0)


def test_a_kernel_is_rotated_along_its_outputs_its_taps_and_its_inputs():
    gradients = random_gradients(45, (4, 5, 3, 3))
    found = take_steps(ours(torch.zeros(4, 5, 3, 3).to(memory_format=torch.channels_last)), gradients)
    expected = take_steps(reference(torch.zeros(4, 5, 9)), gradients.flatten(3))
    torch.testing.assert_close(found.flatten(2), expected, atol=0.02 * expected.abs().max().item(), rtol=0)


@pytest.mark.parametrize("shape", [(5,), (4, 600), (4, 4, 1, 1), (4, 5, 3, 3)])
def test_it_goes_on_from_the_state_that_version_2_stored(shape):
    gradients = random_gradients(8, shape)
    earlier = reference(torch.zeros(shape), (0.0, 0.99))
    later = ours(take_steps(earlier, gradients[:5]).clone(), (0.0, 0.99))
    later.load_state_dict(migrate_soap(copy.deepcopy(earlier.state_dict())))
    torch.testing.assert_close(take_steps(later, gradients[5:]), take_steps(earlier, gradients[5:]))


def test_it_takes_the_same_steps_on_apples_gpu():
    gradients = random_gradients(23, (4, 4, 3))
    on_apple = take_steps(ours(torch.zeros(4, 4, 3).as_subclass(OnApple)), gradients.as_subclass(OnApple))
    assert on_apple.cpu().equal(take_steps(ours(torch.zeros(4, 4, 3)), gradients))
    assert on_apple.cpu().abs().min() > 0


def test_it_leaves_a_gradient_that_is_not_finite_to_the_rollback():
    assert take_steps(ours(torch.ones(4, 4)), torch.full((23, 4, 4), torch.nan)).isnan().all()
