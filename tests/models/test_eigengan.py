import torch
from baselines import tiny_eigengan


def test_a_unit_of_z_moves_the_features_by_its_length_along_an_axis_of_its_own():
    generator = tiny_eigengan().generator
    points = generator.layers[1].subspace(torch.eye(3))
    lengths = torch.tensor([9.0, 6.0, 3.0])
    torch.testing.assert_close(points.flatten(1) @ points.flatten(1).T, lengths.square().diag(), atol=1e-4, rtol=0)
    torch.testing.assert_close(generator.eigenvalues("geometry"), lengths.square().repeat(2))
    torch.testing.assert_close(generator.spectrum("geometry"), lengths.square().repeat_interleave(2))


def test_every_weight_learns_and_the_axes_stay_orthonormal():
    model = tiny_eigengan()
    generator = model.generator.requires_grad_()
    z = model.z_for(range(4))
    targets = torch.linspace(-0.8, 0.8, 12).view(4, 3, 1, 1)
    optimizer = torch.optim.Adam(generator.parameters(), 0.03)
    losses = []
    for _ in range(40):
        optimizer.zero_grad()
        losses.append((generator.synthesize(generator.map(z)) - targets).square().mean())
        losses[-1].backward()
        optimizer.step()
    assert losses[-1] < 0.1 * losses[0]
    assert all(weight.grad.any() for weight in generator.parameters())
    basis = generator.layers[0].subspace.basis()
    torch.testing.assert_close(basis @ basis.T, torch.eye(3))
