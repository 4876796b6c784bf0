"""The one interface that dragging, sliders and sampling are written against."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple, Self

import torch
from pydantic import BaseModel
from torch import Tensor, nn
from torch.nn import functional as F

from posable.core.devices import Placement
from posable.core.grid import Shape

Kind = Literal["geometry", "appearance"]
KINDS: tuple[Kind, ...] = ("geometry", "appearance")


@dataclass(frozen=True)
class Slot:
    """The columns of a latent that one layer reads."""

    name: str
    kind: Kind
    start: int
    width: int

    @property
    def columns(self) -> slice:
        return slice(self.start, self.start + self.width)


@dataclass(frozen=True)
class Stage:
    """A piece of the synthesis network, after which it can stop, and from which it can start again."""

    reads: int  # it reads only the columns of the latent before this one
    shape: Shape  # of the middle of its feature map, which the picture covers
    channels: int
    work: int  # multiply-adds for one picture
    margin: int = 0  # of features on each side, beyond the picture

    @property
    def size(self) -> int:
        return max(self.shape)


class Activations(NamedTuple):
    """What one stage hands to the next."""

    features: Tensor
    picture: Tensor | None = None  # as drawn so far


@dataclass(frozen=True)
class LatentStats:
    """How the slots of one kind vary: as `mean + u @ axes`, with u standard normal."""

    mean: Tensor  # [width]
    axes: Tensor  # [directions, width]

    @property
    def covariance(self) -> Tensor:
        return self.axes.T @ self.axes


class Directions(NamedTuple):
    moves: Tensor  # [directions, latent_dim], each one standard deviation long
    strengths: Tensor  # [directions]: how much each changes the picture, as far as the weights alone can tell


class Generator(nn.Module, ABC):
    """A latent is a float32 tensor [N, latent_dim]: every slot's row, side by side."""

    family: ClassVar[str]
    # The child modules and the config fields that only `map` and truncation read. All else decides the picture.
    mapping_modules: ClassVar[tuple[str, ...]] = ()
    mapping_settings: ClassVar[tuple[str, ...]] = ()
    config: BaseModel
    channels: int
    z_dim: int
    geometry_dim: int = 0
    classes: int = 0
    slots: tuple[Slot, ...]
    stages: tuple[Stage, ...]
    compute_dtype: torch.dtype = torch.float32

    @abstractmethod
    def map(self, z: Tensor, label: Tensor | None = None) -> Tensor:
        """The latent of z [N, z_dim], untruncated. `label` holds class indices [N], if there are classes."""

    @abstractmethod
    def run_stage(self, index: int, before: Activations | None, latent: Tensor) -> Activations:
        """`before` is None for the first stage, and is never changed. The last stage finishes the picture."""

    @abstractmethod
    def latent_stats(self, kind: Kind) -> LatentStats:
        """The distribution of a slot of this kind under `map`."""

    @abstractmethod
    def mean_latent(self) -> Tensor:
        """[1, latent_dim]: what truncation draws towards."""

    @abstractmethod
    def directions(self, kind: Kind) -> Directions:
        """What the sliders of this kind turn."""

    def derived_tensors(self) -> set[str]:
        """Name the tensors that an importer computed from the others, because the file lacked them.

        Their last bits depend on the processor, so the model's identity leaves them out.
        """
        return set()

    def eigenvalues(self, kind: Kind) -> Tensor:
        """One per direction: the squares of the lengths that it learned as `KIND.lengths`, or else of the strengths."""
        lengths = dict(self.named_parameters()).get(f"{kind}.lengths")
        return (self.directions(kind).strengths if lengths is None else lengths.detach()).square()

    def readers(self, slots: Sequence[Slot]) -> Tensor:
        """[outputs, width]: the weights of the linear layers that read these slots, found by watching one pass."""
        latent, found = torch.linspace(-1, 1, self.latent_dim, device=self.device)[None], list[Tensor]()

        def watch(layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
            if any(torch.equal(inputs[0], latent[:, slot.columns]) for slot in slots):
                found.append(layer.get_parameter("weight"))

        with ExitStack() as hooks, torch.no_grad():
            for name, weight in self.named_parameters():
                if name.endswith(".weight") and weight.ndim == 2:
                    hooks.enter_context(self.get_submodule(name.rpartition(".")[0]).register_forward_pre_hook(watch))
            self.synthesize(latent)
        return torch.cat(found)

    def factorise(self, slots: Sequence[Slot], count: int) -> Directions:
        """SeFa (Shen and Zhou, CVPR 2021): the rows that change most what these slots, of one kind, are read as."""
        weights = F.normalize(self.readers(slots).detach().cpu().double(), dim=1)
        gains, vectors = torch.linalg.eigh(weights.T @ weights / len(weights))
        count = min(count, len(weights))
        gains, vectors = gains.flip(0)[:count].float(), vectors.T.flip(0)[:count].float()
        vectors = vectors * vectors.gather(1, vectors.abs().argmax(1, keepdim=True)).sign()  # whatever the library
        deviations = (vectors @ self.latent_stats(slots[0].kind).axes.cpu().T).norm(dim=1)
        moves = self.in_slots(vectors * deviations[:, None], slots)
        return Directions(moves.to(self.device), (gains.clamp(min=0).sqrt() * deviations).to(self.device))

    def run(self, latent: Tensor, done: Sequence[Activations] = ()) -> Iterator[Activations]:
        """The result of each stage after those that are `done`. A caller that stops early pays for no more."""
        state = done[-1] if done else None
        for index in range(len(done), len(self.stages)):
            state = self.run_stage(index, state, latent)
            yield state

    def synthesize(self, latent: Tensor) -> Tensor:
        """Float32 pictures [N, channels, height, width], nominally -1..1."""
        (last,) = deque(self.run(latent), maxlen=1)
        assert last.picture is not None
        return last.picture

    def features(self, latent: Tensor, size: int) -> Tensor:
        """Stop early, at the float32 feature map [N, C, h, w] of `stage_at(size)`, aligned with the picture."""
        wanted = self.stage_at(size)
        return self.aligned(wanted, next(state for index, state in enumerate(self.run(latent)) if index == wanted))

    def stage_at(self, size: int) -> int:
        """The last stage whose longer side is at most this, or else the first stage."""
        return max((index for index, stage in enumerate(self.stages) if stage.size <= size), default=0)

    def aligned(self, index: int, state: Activations) -> Tensor:
        """The features of a stage, cut to what the picture covers."""
        (height, width), margin = self.stages[index].shape, self.stages[index].margin
        return state.features[:, :, margin : margin + height, margin : margin + width].float()

    @property
    def shape(self) -> Shape:
        return self.stages[-1].shape

    @property
    def resolution(self) -> int:
        """The picture's longer side."""
        return self.stages[-1].size

    @property
    def work(self) -> int:
        return sum(stage.work for stage in self.stages)

    @property
    def latent_dim(self) -> int:
        return self.slots[-1].columns.stop

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def place(self, placement: Placement) -> Self:
        self.compute_dtype = placement.dtype
        return placement.take(self)

    def sample_latents(self, count: int, random: torch.Generator) -> Tensor:
        """Untruncated, with the classes in turn."""
        z = torch.randn(count, self.z_dim, generator=random).to(self.device)
        return self.map(z, torch.arange(count, device=z.device) % self.classes if self.classes else None)

    def fill_slots(self, rows: dict[Kind, Tensor]) -> Tensor:
        """A latent in which every slot holds the row [..., width] of its kind."""
        return torch.cat([rows[slot.kind] for slot in self.slots], dim=-1)

    def slots_of(self, kind: Kind) -> list[Slot]:
        return [slot for slot in self.slots if slot.kind == kind]

    def in_slots(self, rows: Tensor, slots: Sequence[Slot]) -> Tensor:
        """[N, latent_dim]: the same rows [N, width] in each of these slots, and zero elsewhere."""
        return torch.cat([rows if slot in slots else rows.new_zeros(len(rows), slot.width) for slot in self.slots], 1)

    def geometry_rows(self, latent: Tensor) -> Tensor:
        """[N, geometry slots, width]. Slots of one kind have one width."""
        return torch.stack([latent[:, slot.columns] for slot in self.slots if slot.kind == "geometry"], dim=1)

    def geometry_change(self, rows: Tensor) -> Tensor:
        """[N, latent_dim]: these rows [N, geometry slots, width] in their slots, and zero elsewhere."""
        change = rows.new_zeros(len(rows), self.latent_dim)
        change[:, self.columns_of("geometry")] = rows.flatten(1)
        return change

    def columns_of(self, kind: Kind) -> Tensor:
        """A mask [latent_dim] of the slots of this kind."""
        return torch.cat([torch.full((slot.width,), slot.kind == kind) for slot in self.slots]).to(self.device)
