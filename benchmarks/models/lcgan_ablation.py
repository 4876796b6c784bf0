"""LC-GAN's Figure 9 on generators of faces: which code holds the yaw, and in how many of its directions."""

import numpy as np
import torch

from benchmarks.models.viewpoint import viewpoint, yaw_slopes
from posable.evaluate.report import Report
from posable.evaluate.sampling import images_of, latents_of
from posable.evaluate.spectrum import spectrum

_STEPS = (-2, -1, 0, 1, 2)


def ablation(models, pairs):
    """Return a report on these named models, and for each two faces along the pose slider that turns them most."""
    rows, pictures = [], []
    for name, model in models.items():
        moves = model.generator.directions("geometry").moves
        slopes = yaw_slopes(model, moves)
        axis = int(np.abs(slopes).argmax())
        summaries = [row for row in spectrum(model, samples=8, seed=0).rows if "effective" in row]
        rows.append(
            {
                "run": name,
                **viewpoint(model, pairs),
                "best_slider_degrees": round(abs(float(slopes[axis])), 1),
                "best_slider_share": round(float(slopes[axis] ** 2 / np.square(slopes).sum()), 2),
                **{f"effective_{row['kind']}": row["effective"] for row in summaries},
            }
        )
        sweep = torch.tensor(_STEPS)[:, None] * float(np.sign(slopes[axis])) * moves[axis]
        pictures += [each for latent in latents_of(model, range(2), 0.7) for each in images_of(model, latent + sweep)]
    return Report(rows, None), pictures
