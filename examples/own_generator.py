"""Drags a plain `nn.Module`. Writes before.png and after.png in the current folder.

`Faces` stands in for your trained network. It needs no weights, as it paints a cartoon face out of soft ellipses.
"""

import torch
from torch import nn

import posable


class Faces(nn.Module):
    """Maps z [N, 11] to pictures [N, 3, 64, 64]. Eight columns move the parts, and three tint the skin."""

    def __init__(self):
        super().__init__()
        line = torch.arange(64) + 0.5
        self.pixels = nn.Buffer(torch.stack(torch.meshgrid(line, line, indexing="xy")))
        self.places = nn.Buffer(torch.tensor([[32.0, 32], [23, 26], [41, 26], [32, 43]]))
        self.radii = nn.Buffer(torch.tensor([[24.0, 27], [3, 3], [3, 3], [7, 2.5]]))

    def forward(self, z):
        centres = self.places + 2 * z[:, :8].reshape(-1, 4, 2)
        distances = ((self.pixels - centres[..., None, None]) / self.radii[..., None, None]).square().sum(2)
        shapes = torch.sigmoid((1 - distances) * self.radii.amin(1)[:, None, None] / 2)
        head, marks = shapes[:, :1], shapes[:, 1:].amax(1, keepdim=True)
        skin = 0.7 + 0.2 * z[:, 8:, None, None].tanh()
        return 2 * (0.2 + head * (skin - 0.2)) * (1 - marks) - 1


model = posable.wrap(Faces(), z_dim=11, geometry_dim=8)
editor = posable.Editor(model, truncation=0)
editor.save("before.png")
result = editor.drag([((23, 26), (20, 22))], pins=[(41, 26)])  # raise one eye, and keep the other
editor.save("after.png")
print(f"The eye is {result.error:.1f} px from its target, and the pin moved {result.pin_drift:.1f} px.")
