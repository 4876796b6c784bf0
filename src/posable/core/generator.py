"""The generator interface, against which training, dragging, sliders and sampling are written."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple, Self

import torch
from pydantic import BaseModel
from torch import Tensor, nn
from torch.nn import functional as F

from posable.core.devices import Placement, keep_freed_memory, without_tf32
from posable.core.grid import Shape
from posable.core.stored_names import accept_stored_names, stored_name

Kind = Literal["geometry", "appearance"]
KINDS: tuple[Kind, ...] = ("geometry", "appearance")
# A "kernel" is demodulated, so its scale has no effect. A "plain_kernel" is not.
LrGroup = Literal["mapping", "style", "to_rgb", "kernel", "plain_kernel"]


@dataclass(frozen=True)
class Slot:
    """A slot is the range of a latent's columns that one layer reads, such as one row of a StyleGAN's W+."""

    name: str
    kind: Kind
    start: int
    width: int
    is_gate: bool = False  # whether geometry draws through this slot, where the others only warp

    @property
    def columns(self) -> slice:
        return slice(self.start, self.start + self.width)


@dataclass(frozen=True)
class Stage:
    """A stage is a piece of the synthesis network. Synthesis can stop after any stage, and resume from its result."""

    reads: int  # it reads only the columns of the latent before this one
    shape: Shape  # of the part of its feature map that the picture covers
    channels: int
    work: int  # multiply-adds for one picture
    margin: int = 0  # of features above and below the picture; a tall one may have less at its sides

    @property
    def size(self) -> int:
        return max(self.shape)


class Activations(NamedTuple):
    """The result of one stage, which is the input of the next."""

    features: Tensor
    picture: Tensor | None = None  # as drawn so far


@dataclass(frozen=True)
class LatentStats:
    """The Gaussian that describes the slots of one kind: `mean + u @ axes`, with u standard normal."""

    mean: Tensor  # [width]
    axes: Tensor  # [directions, width]

    @property
    def covariance(self) -> Tensor:
        return self.axes.T @ self.axes


class Directions(NamedTuple):
    """Directions in latent space, with an estimate of each one's effect."""

    moves: Tensor  # [directions, latent_dim], each one standard deviation long
    strengths: Tensor  # [directions]: how much each changes the picture, as far as the weights alone can tell


class Generator(nn.Module, ABC):
    """A generator maps z to a latent, and synthesises the latent's picture in stages.

    A latent is a float32 tensor [N, latent_dim] that holds every slot's row, side by side. A family subclasses this
    class, takes its config as the one argument of `__init__`, and is registered by `register_family`.
    """

    family: ClassVar[str]  # the name in model files
    config_type: ClassVar[type[BaseModel]]
    # The child modules and the config fields that only `map` and truncation read. All else decides the picture.
    mapping_modules: ClassVar[tuple[str, ...]] = ()
    mapping_settings: ClassVar[tuple[str, ...]] = ()
    runs_users_code: ClassVar[bool] = False  # which can change unseen, so nothing measured on it is kept on disk

    config: BaseModel
    channels: int
    z_dim: int
    geometry_dim: int = 0  # how many leading columns of z decide the geometry alone
    classes: int = 0
    w_shape: tuple[int, int] | None = None  # rows and w_dim, if the latent is a StyleGAN's W+
    slots: tuple[Slot, ...]
    field_slot: Slot | None = None  # the slot that holds a pose field, if the generator has one of its own
    stages: tuple[Stage, ...]
    compute_dtype: torch.dtype = torch.float32

    def __init__(self) -> None:
        super().__init__()
        accept_stored_names(self)

    # What every family implements.

    @abstractmethod
    def map(self, z: Tensor, label: Tensor | None = None) -> Tensor:
        """Map z [N, z_dim] to its untruncated latent. `label` holds class indices [N], if there are classes."""

    @abstractmethod
    def run_stage(self, index: int, before: Activations | None, latent: Tensor) -> Activations:
        """Run one stage on the result of the stage before, which is None for the first and is never modified.

        The last stage's result holds the finished picture.
        """

    @abstractmethod
    def latent_stats(self, kind: Kind) -> LatentStats:
        """Return the distribution that `map` gives a slot of this kind."""

    @abstractmethod
    def mean_latent(self) -> Tensor:
        """Return the latent [1, latent_dim] towards which truncation draws."""

    @abstractmethod
    def directions(self, kind: Kind) -> Directions:
        """Return the directions of this kind that the weights suggest for sliders."""

    @abstractmethod
    def style_weights(self, slots: Sequence[Slot]) -> Tensor:
        """Stack the weights [outputs, width] of the linear layers that read these slots, which are of one kind."""

    @abstractmethod
    def tunable_parameters(self) -> list[nn.Parameter]:
        """List the weights that pivotal tuning may change: the synthesis network's kernels and its constant."""

    # What a family may override.

    def eigenvalues(self, kind: Kind) -> Tensor:
        """Return one eigenvalue for each of `directions(kind)`. By default it is the squared strength."""
        return self.directions(kind).strengths.square()

    def spectrum(self, kind: Kind) -> Tensor:
        """Return the eigenvalues that show how many dimensions of this kind are in use, largest first."""
        return self.eigenvalues(kind).sort(descending=True).values

    def natural_motions(self) -> Tensor | None:
        """Return the changes [motions, latent_dim] that pose the subject, each one standard deviation long.

        By default the weights do not tell, so they are measured.
        """
        return None

    def own_field(self, latent: Tensor, size: int) -> Tensor:
        """Return the flows [N, 2, h, w] of `field_slot`, which are linear in that slot.

        Their longer side has `size` cells, and spans -1..1.
        """
        raise NotImplementedError

    def derived_tensors(self) -> set[str]:
        """Name the tensors that an importer computed from the others, because the file lacked them.

        Their last bits depend on the processor, so the model's identity leaves them out.
        """
        return set()

    def lr_groups(self) -> dict[LrGroup, list[nn.Parameter]]:
        """Return the disjoint groups of parameters to which a recipe may give learning rates of their own."""
        return {}

    def init_for_warm_start(self, geometry_lengths: Tensor, appearance_lengths: Tensor, size: int) -> None:
        """Initialise a fresh generator for a warm start that reconstructs pictures of this size.

        The lengths scale the columns of z, those of geometry first. By default the weights stay as they are.
        """

    def update_mean_latent(self) -> None:
        """Recompute a stored mean latent after training has changed the mapping. By default none is stored."""

    def fold_constants(self) -> None:
        """Store what a graph would be slow to derive from the weights, which must not change after this."""

    def with_fixed_appearance(self, latent: Tensor) -> Self:
        """Return a generator that may be faster, but is right only for latents with this one's appearance slots."""
        return self

    def inherit_weights(self, origin: "Generator", /) -> None:
        """Copy the weights that a generator of this family shares with this one. Added layers keep their own."""
        self.load_state_dict(origin.state_dict(), strict=False)

    # Synthesis.

    def forward(self, z: Tensor, truncation: Tensor | float = 1.0, label: Tensor | None = None) -> Tensor:
        """Generate pictures [N, channels, height, width] from z [N, z_dim], nominally in -1..1."""
        mean = self.mean_latent()
        return self.synthesize(mean + truncation * (self.map(z, label) - mean))

    def run(self, latent: Tensor, done: Sequence[Activations] = ()) -> Iterator[Activations]:
        """Yield the result of each stage after those that are `done`. A caller that stops early pays for no more."""
        state = done[-1] if done else None
        may_round = latent.is_cuda and self.compute_dtype == torch.float32 and not torch.compiler.is_compiling()
        for index in range(len(done), len(self.stages)):
            with without_tf32() if may_round else nullcontext():
                state = self.run_stage(index, state, latent)
            yield state

    def synthesize(self, latent: Tensor, done: Sequence[Activations] = ()) -> Tensor:
        """Draw a latent's float32 pictures [N, channels, height, width], nominally in -1..1.

        As in `run`, it starts after any stages that are `done`.
        """
        (last,) = deque(self.run(latent, done), maxlen=1)
        assert last.picture is not None
        return last.picture

    def synthesize_at(self, latent: Tensor, size: int) -> Tensor:
        """Return the pictures of the first stage that draws any of at least this width, and skip the later stages."""
        pictures = (picture for _, picture in self.run(latent))
        return next(picture for picture in pictures if picture is not None and picture.shape[-1] >= size)

    def features(self, latent: Tensor, size: int) -> Tensor:
        """Run up to `stage_at(size)`, and return its float32 features [N, C, h, w], aligned with the picture."""
        wanted = self.stage_at(size)
        return self.aligned(wanted, next(state for index, state in enumerate(self.run(latent)) if index == wanted))

    def stage_at(self, size: int) -> int:
        """Return the index of the last stage whose longer side is at most `size`, or 0 if there is none."""
        return max((index for index, stage in enumerate(self.stages) if stage.size <= size), default=0)

    def aligned(self, index: int, state: Activations) -> Tensor:
        """Crop a stage's features to the part that the picture covers, in float32."""
        height, width = self.stages[index].shape
        top = self.stages[index].margin
        left = (state.features.shape[3] - width) // 2
        return state.features[:, :, top : top + height, left : left + width].float()

    # Sizes and placement.

    @property
    def shape(self) -> Shape:
        return self.stages[-1].shape

    @property
    def resolution(self) -> int:
        """The picture's longer side."""
        return self.stages[-1].size

    @property
    def work(self) -> int:
        """The multiply-adds that one picture takes."""
        return sum(stage.work for stage in self.stages)

    @property
    def latent_dim(self) -> int:
        return self.slots[-1].columns.stop

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def place(self, placement: Placement) -> Self:
        """Move the generator to a device, and set the precision of its convolutions."""
        keep_freed_memory()
        self.compute_dtype = placement.dtype
        return placement.take(self)

    # Weights.

    def tunable_weights(self) -> dict[str, nn.Parameter]:
        """Return `tunable_parameters` by their stored names, under which sessions keep tuned weights."""
        tunable = set(self.tunable_parameters())
        return {stored_name(name): weight for name, weight in self.named_parameters() if weight in tunable}

    def factorise(self, slots: Sequence[Slot], count: int) -> Directions:
        """Find the directions that change these slots' styles most, by SeFa (Shen and Zhou, CVPR 2021)."""
        weights = F.normalize(self.style_weights(slots).detach().cpu().double(), dim=1)
        gains, vectors = torch.linalg.eigh(weights.T @ weights / len(weights))
        count = min(count, len(weights))
        gains = gains.flip(0)[:count].float()
        vectors = with_fixed_signs(vectors.T.flip(0)[:count].float())
        deviations = (vectors @ self.latent_stats(slots[0].kind).axes.cpu().T).norm(dim=1)
        moves = self.in_slots(vectors * deviations[:, None], slots)
        return Directions(moves.to(self.device), (gains.clamp(min=0).sqrt() * deviations).to(self.device))

    # Latents and their slots.

    def sample_latents(self, count: int, random: torch.Generator) -> Tensor:
        """Draw untruncated latents at random. A conditional generator takes its classes in turn."""
        z = torch.randn(count, self.z_dim, generator=random).to(self.device)
        return self.map(z, torch.arange(count, device=z.device) % self.classes if self.classes else None)

    def fill_slots(self, rows: dict[Kind, Tensor]) -> Tensor:
        """Build a latent in which every slot holds the row [..., width] of its kind."""
        return torch.cat([rows[slot.kind] for slot in self.slots], dim=-1)

    def slots_of(self, kind: Kind) -> list[Slot]:
        return [slot for slot in self.slots if slot.kind == kind]

    def in_slots(self, rows: Tensor, slots: Sequence[Slot]) -> Tensor:
        """Build latents [N, latent_dim] that hold the same rows [N, width] in these slots, and zero elsewhere."""
        return torch.cat([rows if slot in slots else rows.new_zeros(len(rows), slot.width) for slot in self.slots], 1)

    def geometry_rows(self, latent: Tensor) -> Tensor:
        """Take the geometry slots out of a latent, as [N, slots, width]. Slots of one kind have one width."""
        return torch.stack([latent[:, slot.columns] for slot in self.slots if slot.kind == "geometry"], dim=1)

    def geometry_change(self, rows: Tensor) -> Tensor:
        """Put rows [N, slots, width] into the geometry slots of latents [N, latent_dim] that are zero elsewhere."""
        change = rows.new_zeros(len(rows), self.latent_dim)
        change[:, self.columns_of("geometry")] = rows.flatten(1)
        return change

    def columns_of(self, kind: Kind) -> Tensor:
        """Return a boolean mask [latent_dim] of the columns in slots of this kind."""
        return torch.cat([torch.full((slot.width,), slot.kind == kind) for slot in self.slots]).to(self.device)


def with_fixed_signs(vectors: Tensor) -> Tensor:
    """Make the largest entry of each row positive, as libraries differ in the signs that they give eigenvectors."""
    return vectors * vectors.gather(1, vectors.abs().argmax(1, keepdim=True)).sign()
