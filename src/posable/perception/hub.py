"""Downloads pretrained weights, and normalises pictures as those networks expect."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from torch import Tensor

from posable.core.errors import PosableError
from posable.core.pictures import without_alpha

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


class HubFile(NamedTuple):
    """A file on Hugging Face."""

    repository: str
    name: str
    revision: str | None
    megabytes: int

    def cached(self) -> Path | None:
        """Return its path if it has been downloaded."""
        from huggingface_hub import try_to_load_from_cache

        path = try_to_load_from_cache(self.repository, self.name, revision=self.revision)
        return Path(path) if isinstance(path, str) else None

    def download(self, purpose: str, report: Callable[[float], None] = lambda fraction: None) -> Path:
        """Download it unless that has been done, with a bar on a terminal, and return its path."""
        import huggingface_hub as hub
        from huggingface_hub.utils import tqdm

        size = 1e6 * self.megabytes

        class Bar(tqdm):
            received = 0.0

            def update(self, n: float | None = 1) -> bool | None:
                self.received += n or 0
                report(min(1, self.received / size))
                return super().update(n)

        if path := self.cached():
            return path
        try:
            # Without a network this fails at once, where the download would try again for half a minute.
            hub.get_hf_file_metadata(hub.hf_hub_url(self.repository, self.name, revision=self.revision))
            return Path(hub.hf_hub_download(self.repository, self.name, revision=self.revision, tqdm_class=Bar))
        except Exception as error:  # the hub client's failures share no base class
            raise PosableError(
                f"Cannot download {self.repository} ({self.megabytes} MB) from Hugging Face, which {purpose} needs "
                "once.\nConnect to the internet and run this again."
            ) from error


def timm_weights(name: str, megabytes: int, purpose: str) -> Path:
    """Return the path of a timm model's safetensors file, which is downloaded on first use."""
    return HubFile(f"timm/{name}", "model.safetensors", None, megabytes).download(purpose)


def imagenet_input(pictures: Tensor) -> Tensor:
    """Convert pictures [N, C, H, W] in -1..1 to RGB, laid on white and standardised by ImageNet's statistics."""
    mean, std = pictures.new_tensor([IMAGENET_MEAN, IMAGENET_STD]).view(2, 3, 1, 1)
    return (without_alpha(pictures) + 1 - 2 * mean) / (2 * std)
