"""A generator around any `nn.Module` that maps z to pictures. The editor sees only those pictures."""

import copy
from collections.abc import Sequence

import torch
from pydantic import BaseModel
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.flop_counter import FlopCounterMode

from posable.core.card import Card
from posable.core.devices import Placement, choose_placement
from posable.core.errors import PosableError
from posable.core.generator import Activations, Directions, Generator, Kind, LatentStats, Slot, Stage, with_fixed_signs
from posable.core.grid import Shape, adaptive_pool
from posable.core.model import Model

_SMALLEST_FEATURES = 32  # along the longer side
_LEAST_SIDE = 16
_DIRECTIONS = 24
_PROBED_LATENTS = 2
_PROBE = 0.5  # standard deviations


class WrappedConfig(BaseModel, frozen=True):
    network: str  # its class, which tells networks of equal weights apart
    z_dim: int
    geometry_dim: int
    channels: int
    shape: Shape
    work: int


class Wrapped(Generator):
    """The latent is z itself. The first stage runs the whole network, and each stage's features are a reduced copy."""

    family = "wrapped"
    config_type = WrappedConfig
    runs_users_code = True
    config: WrappedConfig

    def __init__(self, config: WrappedConfig, network: nn.Module) -> None:
        super().__init__()
        self.config = config
        self.network = network
        self.origin = nn.Parameter(torch.zeros(1, config.z_dim))
        self.channels = config.channels
        self.z_dim = config.z_dim
        self.geometry_dim = config.geometry_dim
        self.slots = (
            Slot("geometry", "geometry", 0, config.geometry_dim),
            Slot("appearance", "appearance", config.geometry_dim, config.z_dim - config.geometry_dim),
        )
        longer = max(config.shape)
        sizes = [*(size for size in (_SMALLEST_FEATURES, 2 * _SMALLEST_FEATURES) if size < longer), longer]
        shapes = [(round(config.shape[0] * size / longer), round(config.shape[1] * size / longer)) for size in sizes]
        self.stages = tuple(
            Stage(config.z_dim, shape, config.channels, 0 if index else config.work)
            for index, shape in enumerate(shapes)
        )

    def map(self, z: Tensor, label: Tensor | None = None) -> Tensor:
        return z

    def run_stage(self, index: int, before: Activations | None, latent: Tensor) -> Activations:
        # The sum adds nothing, but gives a network that has no gradient one of zero.
        picture = self.network(latent).float() + 0 * latent.sum() if before is None else before.picture
        assert picture is not None
        shape = self.stages[index].shape
        return Activations(picture if shape == self.shape else adaptive_pool(picture, shape), picture)

    def latent_stats(self, kind: Kind) -> LatentStats:
        (slot,) = self.slots_of(kind)
        return LatentStats(self.origin[0, slot.columns], torch.eye(slot.width, device=self.device))

    def mean_latent(self) -> Tensor:
        return self.origin.clone()

    def directions(self, kind: Kind) -> Directions:
        """Return the principal axes of the picture's change, as the weights of an unknown network tell nothing."""
        slots = self.slots_of(kind)
        _, strengths, axes = torch.linalg.svd(self.style_weights(slots).cpu(), full_matrices=False)
        moves = self.in_slots(with_fixed_signs(axes[:_DIRECTIONS]), slots)
        return Directions(moves.to(self.device), strengths[:_DIRECTIONS].to(self.device))

    @torch.no_grad()
    def style_weights(self, slots: Sequence[Slot]) -> Tensor:
        """Return the slopes of a few small pictures along each column, which stand in for a first layer's weights."""
        (slot,) = slots
        moves = _PROBE * torch.eye(self.z_dim, device=self.device)[slot.columns]
        slopes = []
        for latent in self.sample_latents(_PROBED_LATENTS, torch.Generator().manual_seed(0)).split(1):
            batches = (latent + F.pad(moves, (0, 0, 1, 0))).split(8)
            pictures = torch.cat([self.features(batch, _SMALLEST_FEATURES).flatten(1) for batch in batches])
            slopes.append((pictures[1:] - pictures[0]).T)
        return torch.cat(slopes)

    def tunable_parameters(self) -> list[nn.Parameter]:
        return list(self.network.parameters())

    def place(self, placement: Placement) -> "Wrapped":
        """Move the network, and keep its precision and memory layout, on which its own code may rely."""
        return self.to(placement.device)


@torch.inference_mode(False)
@torch.no_grad()
def wrap(
    network: nn.Module,
    z_dim: int,
    *,
    geometry_dim: int | None = None,
    license: str = "",
    credit: str = "",
    device: str | torch.device | None = None,
) -> Model:
    """Make a model of a copy of a network that maps standard normal z [N, z_dim] to pictures [N, C, H, W] in -1..1.

    Drags change only the first `geometry_dim` columns of z, and a new look only the others. By default it is all of z.
    """
    geometry_dim = z_dim if geometry_dim is None else geometry_dim
    if not isinstance(network, nn.Module):
        raise PosableError(f"wrap takes a torch.nn.Module, not a {type(network).__name__}.")
    if not (isinstance(z_dim, int) and isinstance(geometry_dim, int) and 1 <= geometry_dim <= z_dim):
        raise PosableError(f"z_dim and geometry_dim are whole numbers, with 1 <= {geometry_dim=} <= {z_dim=}.")
    placement = choose_placement(device, "float32")
    network = copy.deepcopy(network).to(placement.device).eval().requires_grad_(False)
    z = torch.randn(2, z_dim, generator=torch.Generator().manual_seed(0)).to(placement.device)
    with FlopCounterMode(display=False) as counter:
        _, channels, height, width = _checked_pictures(network, z).shape
    config = WrappedConfig(
        network=f"{type(network).__module__}.{type(network).__qualname__}",
        z_dim=z_dim,
        geometry_dim=geometry_dim,
        channels=channels,
        shape=(height, width),
        work=counter.get_total_flops() // 8,  # two calls, of two pictures, at two operations for each multiply-add
    )
    generator = Wrapped(config, network).place(placement).eval().requires_grad_(False)
    return Model(generator, Card(license=license, credit=credit))


def _checked_pictures(network: nn.Module, z: Tensor) -> Tensor:
    """Run the network twice, and return its pictures if it is one that can be posed."""
    name = type(network).__name__
    try:
        first, second = network(z), network(z)
    except (IndexError, RuntimeError, TypeError, ValueError) as error:
        raise PosableError(
            f"{name} fails on z of the shape {list(z.shape)}: {str(error).rstrip('.')}.\n"
            "If it needs another shape or more arguments, put it inside a small module that supplies them."
        ) from error
    is_batch = isinstance(first, Tensor) and first.ndim == 4 and len(first) == len(z)
    if not is_batch or first.shape[1] not in (1, 3, 4) or min(first.shape[2:]) < _LEAST_SIDE:
        given = list(first.shape) if isinstance(first, Tensor) else f"a {type(first).__name__}"
        raise PosableError(f"{name} must return [N, 1, 3 or 4, H, W] of {_LEAST_SIDE} px or more, and gave {given}.")
    if not torch.allclose(first, second, atol=1e-2):
        raise PosableError(f"{name} draws one z differently each time, or not finitely. Fix its noise to constants.")
    return first
