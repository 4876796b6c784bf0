"""SAM 2.1 (Ravi et al., 2024), which outlines whatever some points or a box indicate."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from posable.core.devices import Placement
from posable.core.pictures import to_tensor
from posable.perception.hub import HubFile, imagenet_input

WEIGHTS = HubFile("facebook/sam2.1-hiera-tiny", "model.safetensors", "de431c4043854a71d8101e17995dfe596bf101a5", 156)
SIDE = 512  # half of its usual input, which takes a fifth of the time

_BLUR = 0.9  # cells; where it is unsure, its logits are a checkerboard

Embedding = list[Tensor]


class Mask(NamedTuple):
    logits: np.ndarray  # [SIDE / 4, SIDE / 4]
    quality: float  # SAM's own estimate of its intersection over union with the truth


class Masks(NamedTuple):
    """The three readings of a prompt."""

    whole: Mask
    subpart: Mask
    part: Mask


class Sam:
    """The network. Only its weights are downloaded, and it is built by code that is installed."""

    def __init__(self, weights: Path, placement: Placement) -> None:
        from transformers.models.sam2.configuration_sam2 import Sam2Config
        from transformers.models.sam2.modeling_sam2 import Sam2Model

        config = Sam2Config(
            vision_config={"backbone_feature_sizes": [[SIDE // stride] * 2 for stride in (4, 8, 16)]},
            prompt_encoder_config={"image_size": SIDE},
        )
        with torch.device("meta"):
            network: Any = Sam2Model(config)
        tensors = safetensors.torch.load_file(weights)
        network.load_state_dict({name: tensors[name] for name in network.state_dict()}, assign=True)
        self._network = network.eval().requires_grad_(False).to(placement.device)
        self._placement = placement

    @torch.no_grad()
    def embed(self, pixels: np.ndarray) -> Embedding:
        """Return the embedding of 8-bit RGB pixels [SIDE, SIDE, 3], after which each prompt is cheap."""
        with self._placement.autocast():
            picture = imagenet_input(to_tensor(pixels[None], self._placement.device))
            return [each.float() for each in self._network.get_image_embeddings(picture)]

    @torch.no_grad()
    def masks(self, embedding: Embedding, points: np.ndarray, labels: Sequence[int], box: np.ndarray | None) -> Masks:
        """Outline what holds the points labelled 1 and not those labelled 0. Places are fractions of the sides."""
        tensor = embedding[0].new_tensor
        output = self._network(
            image_embeddings=embedding,
            input_points=SIDE * tensor(points)[None, None],
            input_labels=tensor(labels).int()[None, None],
            input_boxes=None if box is None else SIDE * tensor(box).view(1, 1, 4),
        )
        logits = (cv2.GaussianBlur(each, (0, 0), _BLUR) for each in output.pred_masks[0, 0].cpu().numpy())
        return Masks(*map(Mask, logits, output.iou_scores[0, 0].tolist()))
