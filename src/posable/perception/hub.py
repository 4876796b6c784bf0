"""Downloads timm's pretrained weights, and normalises pictures as those networks expect."""

from pathlib import Path

from torch import Tensor

from posable.core.errors import PosableError
from posable.core.pictures import without_alpha

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


def timm_weights(name: str, megabytes: int, purpose: str) -> Path:
    """Return the path of a timm model's safetensors file, which is downloaded from Hugging Face on first use."""
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(f"timm/{name}", "model.safetensors"))
    except Exception as error:  # the hub client's failures share no base class
        raise PosableError(
            f"Cannot download timm/{name} ({megabytes} MB) from Hugging Face, which {purpose} needs once.\n"
            "Connect to the internet and run this again."
        ) from error


def imagenet_input(pictures: Tensor) -> Tensor:
    """Convert pictures [N, C, H, W] in -1..1 to RGB, laid on white and standardised by ImageNet's statistics."""
    mean, std = pictures.new_tensor([IMAGENET_MEAN, IMAGENET_STD]).view(2, 3, 1, 1)
    return (without_alpha(pictures) + 1 - 2 * mean) / (2 * std)
