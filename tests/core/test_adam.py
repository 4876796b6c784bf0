import torch

from posable.core.adam import Adam


def test_it_takes_the_steps_of_pytorchs_adam_and_leaves_unused_tensors_alone():
    ours, theirs, unused = (torch.linspace(-1, 2, 5).requires_grad_() for _ in range(3))
    optimizer = Adam([unused, ours], betas=(0.8, 0.95))
    reference = torch.optim.Adam([theirs], betas=(0.8, 0.95))
    for lr in (0.3, 0.2, 0.1):
        optimizer.step(ours.pow(4).sum(), lr)
        reference.param_groups[0]["lr"] = lr
        reference.zero_grad()
        theirs.pow(4).sum().backward()
        reference.step()
    torch.testing.assert_close(ours, theirs)
    assert torch.equal(unused, torch.linspace(-1, 2, 5))
