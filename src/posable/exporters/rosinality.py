"""Export of a StyleGAN2 in the layout of rosinality/stylegan2-pytorch, which most other tools read.

That project's generator has fixed widths. A narrower one is padded with channels that nothing reads.
"""

import io
import math
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from posable.core.errors import OmissionWarning, PosableError
from posable.core.files import replacing
from posable.core.model import Model

_TRIAL_SEEDS = range(3)
_ONE_LEVEL = 2 / 255


class Sizes(NamedTuple):
    """The arguments of that project's `Generator`."""

    size: int
    style_dim: int
    n_mlp: int
    channel_multiplier: int

    @property
    def widths(self) -> list[int]:
        """The feature channels at 4 px, then after each doubling."""
        sides = (4 << depth for depth in range(self.size.bit_length() - 2))
        return [512 if side <= 32 else 16384 * self.channel_multiplier // side for side in sides]


@torch.no_grad()
def export_rosinality(model: Model, path: Path) -> Sizes:
    """Write the generator as `g_ema`, beside its `latent_avg`, and return the sizes to build it with."""
    config = model.generator.config.model_dump()
    if obstacle := _obstacle(model.generator.family, config):
        raise PosableError(
            f"A .pt file holds rosinality's StyleGAN2, and this model {obstacle}.\n"
            f"Give --out {path.stem}.safetensors, or write ONNX with `posable export`."
        )
    sizes = _sizes_for(config)
    _warn_if_clamp_shows(model)
    state = {name: value.float().cpu() for name, value in model.generator.state_dict().items()}
    stored = {
        "g_ema": {name: value.contiguous().clone() for name, value in _translated(state, config, sizes).items()},
        "latent_avg": state["mapping.w_avg"].clone(),
        "license": model.card.license,
        "credit": model.card.credit,
    }
    torch.save(stored, content := io.BytesIO())  # it would hide the cause of a failure to write a file
    with replacing(path) as file:
        file.write(content.getbuffer())
    return sizes


def _obstacle(family: str, config: dict[str, Any]) -> str | None:
    """Return what that project's generator cannot express, as the end of a sentence about the model."""
    if family != "stylegan2":
        return f"is of the family {family}"
    mapping = config["mapping"]
    fits = {
        "has classes": not mapping["classes"],
        "is not square": config["constant"][0] == config["constant"][1],
        "is not RGB": config["channels"] == 3,
        f"has the {config['architecture']} architecture": config["architecture"] == "skip",
        "does not start at 4 px and end by 1024 px": config["constant"] == (4, 4) and len(config["widths"]) <= 9,
        "has a z of another width than its mapping network": set(mapping["widths"]) <= {mapping["z_dim"]},
        "has over 512 channels up to 32 px": max(config["widths"][:4]) <= 512,
        "has other activations than leaky ReLUs": config["activation"] == mapping["activation"] == "lrelu",
        "has other kernels than 3 by 3": config["kernel"] == 3,
        "has other filters than of four taps": len(config["feature_taps"]) == len(config["picture_taps"]) == 4,
    }
    return next((words for words, is_fine in fits.items() if not is_fine), None)


def _sizes_for(config: dict[str, Any]) -> Sizes:
    """Return the sizes with the least multiplier that holds every channel. Up to 32 px it is the usual 2, and idle."""
    mapping, widths = config["mapping"], config["widths"]
    single = Sizes(2 << len(widths), mapping["z_dim"], len(mapping["widths"]), 1)
    needed = (math.ceil(ours / theirs) for ours, theirs in zip(widths[4:], single.widths[4:], strict=True))
    return single._replace(channel_multiplier=max(needed, default=2))


def _translated(state: dict[str, Tensor], config: dict[str, Any], sizes: Sizes) -> dict[str, Tensor]:
    widths = sizes.widths
    blur, upsample = (4 * torch.outer(*[torch.tensor(config[name])] * 2) for name in ("feature_taps", "picture_taps"))
    theirs = {"input.input": _padded(state["constant"], 1, widths[0], 4, 4)}
    for index in range(sizes.n_mlp):
        theirs |= {f"style.{index + 1}.{part}": state[f"mapping.layers.{index}.{part}"] for part in ("weight", "bias")}
    for position in range(2 * len(widths) - 1):
        depth, doubles = (position + 1) // 2, position % 2
        ours, name = f"blocks.{depth}.conv{1 - doubles}", f"convs.{position - 1}" if position else "conv1"
        theirs |= _modulated(state, ours, name, widths[depth - doubles], widths[depth])
        theirs |= {f"{name}.conv.blur.kernel": blur} if doubles else {}
        theirs[f"{name}.noise.weight"] = state.get(f"{ours}.noise_strength", torch.zeros(()))[None]
        theirs[f"{name}.activate.bias"] = _padded(state[f"{ours}.bias"], widths[depth])
        theirs[f"noises.noise_{position}"] = state.get(f"{ours}.noise", torch.zeros([4 << depth] * 2))[None, None]
    for depth, width in enumerate(widths):
        ours, name = f"blocks.{depth}.to_rgb", f"to_rgbs.{depth - 1}" if depth else "to_rgb1"
        theirs |= _modulated(state, ours, name, width, 3)
        theirs |= {f"{name}.upsample.kernel": upsample} if depth else {}
        theirs[f"{name}.bias"] = state[f"{ours}.bias"].view(1, 3, 1, 1)
    return theirs


def _modulated(state: dict[str, Tensor], ours: str, name: str, inputs: int, outputs: int) -> dict[str, Tensor]:
    weight, style = state[f"{ours}.weight"], state[f"{ours}.style.weight"]
    gain = math.sqrt(inputs / weight.shape[1])  # the equalised learning rate divides by the root of the padded width
    return {
        f"{name}.conv.weight": _padded(gain * weight, outputs, inputs, *weight.shape[2:])[None],
        f"{name}.conv.modulation.weight": _padded(style, inputs, style.shape[1]),
        f"{name}.conv.modulation.bias": _padded(state[f"{ours}.style.bias"], inputs),
    }


def _padded(tensor: Tensor, *shape: int) -> Tensor:
    room = [wanted - present for wanted, present in zip(shape, tensor.shape, strict=True)]
    return F.pad(tensor, [amount for each in reversed(room) for amount in (0, each)])


def _warn_if_clamp_shows(model: Model) -> None:
    """NVIDIA's networks clamp their features, and that project's cannot, so measure what that changes."""
    generator = model.generator
    if generator.config.model_dump()["clamp"] is None:
        return
    build: Any = type(generator)
    unclamped = build(generator.config.model_copy(update={"clamp": None})).requires_grad_(False)
    unclamped.load_state_dict(generator.state_dict())
    latents = model.map(model.z_for(_TRIAL_SEEDS), truncation=1).split(1)
    changes = (unclamped.synthesize(each).clamp(-1, 1) - generator.synthesize(each).clamp(-1, 1) for each in latents)
    if (levels := max(float(each.abs().max()) for each in changes) / _ONE_LEVEL) >= 1:
        warnings.warn(
            f"This model clamps its features, which rosinality's code cannot do. There, its pictures differ by up to "
            f"{levels:.0f} of 255.",
            OmissionWarning,
            stacklevel=3,
        )
