"""timm's pretrained weights, and the input that they expect."""

from pathlib import Path

from torch import Tensor

from posable.core.errors import PosableError


def timm_weights(name: str, megabytes: int, purpose: str) -> Path:
    """The safetensors file, which is downloaded once."""
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(f"timm/{name}", "model.safetensors"))
    except Exception as error:  # the hub client's failures share no base class
        raise PosableError(
            f"Cannot download timm/{name} ({megabytes} MB) from Hugging Face, which {purpose} needs once.\n"
            "Connect to the internet and run this again."
        ) from error


def imagenet_input(pictures: Tensor) -> Tensor:
    """Colour or grey pictures [N, C, H, W] in -1..1, as three channels standardised by ImageNet's statistics."""
    mean, deviation = pictures.new_tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]]).view(2, 3, 1, 1)
    return (pictures + 1 - 2 * mean) / (2 * deviation)
