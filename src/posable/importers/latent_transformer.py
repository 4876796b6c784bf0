"""The transformer in a checkpoint of endo-yuki-t/UserControllableLT."""

from typing import Any

import torch

from posable.core.generator import Generator
from posable.core.transformer import KEY_ZOOM_RATE
from posable.importers.limits import ReadBudget, unknown_architecture
from posable.importers.weights import Weights, read_weights
from posable.models.transformer.config import TransformerConfig, sizes_for
from posable.models.transformer.network import LatentTransformer, Scales

_HEADS = 8  # which no shape reveals
_FEATURE_STAGE = 4  # 64 px, in a square model
_BETA = 0.1 * 256  # a tenth for each pixel of its canvas
_KEY_Z = 5
_WHEEL = (1, 100)
_NAMES = {
    r"^(en|de)coder\.": r"transformer_\1coder.layers.",
    r"(transformer_encoder.+)feed_forward": r"\g<1>1",
    r"\.feed_forward": ".2",
    r"\.cross_attention": ".1",
    r"\.attention": ".0",
    r"\.(q)uery\.": r".fn.to_\1.",
    r"\.(k)ey\.": r".fn.to_\1.",
    r"\.(v)alue\.": r".fn.to_\1.",
    r"\.out\.": ".fn.to_out.0.",
    r"\.widen\.": ".fn.net.0.",
    r"\.narrow\.": ".fn.net.3.",
    "^motion_in": "layer1",
    "^features_in": "layer2",
    "^merge": "layer3",
    "^rows_in": "layer4",
    "^rows_out": "mlp_head.0",
    "^positions": "transformer_decoder.pos_embedding",
}


def is_state_dict(stored: dict[str, Any]) -> bool:
    return "transformer_decoder.pos_embedding" in stored


def from_state_dict(stored: dict[str, Any], generator: Generator, budget: ReadBudget) -> LatentTransformer:
    weights = read_weights(stored, budget)
    for name in [name for name in weights if name.endswith("to_qkv.weight")]:
        parts = weights.pop(name).chunk(3)
        weights |= {name.replace("qkv", letter): part for letter, part in zip("qkv", parts, strict=True)}
    if len(generator.stages) <= _FEATURE_STAGE:
        raise unknown_architecture("its generator is too small for its latent transformer")
    feature_size = generator.stages[_FEATURE_STAGE].size
    config = TransformerConfig.model_validate(
        _sizes(weights)
        | sizes_for(generator, feature_size)
        | {"feature_size": feature_size, "wheel": _WHEEL, "calibrated": False}
    )
    scales = Scales(config.row_width).state_dict()
    scales |= {"beta": torch.tensor(_BETA), "gamma": torch.tensor(_KEY_Z * _BETA / KEY_ZOOM_RATE)}
    weights |= {f"scales.{name}": value for name, value in scales.items()}
    return weights.fill(lambda: LatentTransformer(config), _NAMES)


def _sizes(weights: Weights) -> dict[str, object]:
    inner, width = weights.sides("transformer_decoder.layers.0.0.fn.to_q.weight", 2)
    return {
        "width": width,
        "input_width": weights.sides("layer1.weight", 2)[0],
        "heads": _HEADS,
        "head_width": inner // _HEADS,
        "hidden_width": weights.sides("transformer_decoder.layers.0.2.fn.net.0.weight", 2)[0],
        "encoder_depth": len(weights.numbers(r"transformer_encoder\.layers\.([0-9]{1,2})\..+")),
        "decoder_depth": len(weights.numbers(r"transformer_decoder\.layers\.([0-9]{1,2})\..+")),
    }
