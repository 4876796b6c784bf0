"""LC-GAN's Tables 2 and 3 on generators of faces, by the face judge: an LC-GAN beside SeFa and an EigenGAN."""

import numpy as np

import posable
from benchmarks.harness import table
from benchmarks.models.quality import ratio
from benchmarks.models.viewpoint import face_changes, find_faces, yaw_slopes
from benchmarks.options import MODEL, PAIRS, Option
from posable.evaluate.pairs import new_appearance, resampling
from posable.evaluate.report import Report, mean_of
from posable.evaluate.sampling import candidates, images_of, latents_of

SAME_PERSON = 0.6  # dlib's threshold


def tables(models, pairs):
    """Return a report with Table 2's rows and then Table 3's, and four faces of each method, turned and restyled.

    The paper chooses each method's viewpoint direction by eye. Here it is the one that turns the head most.
    """
    identity_rows, layout_rows, pictures = [], [], []
    for candidate in candidates(*models):
        model = candidate.model
        moves = candidate.directions("geometry").moves
        axis = int(np.abs(yaw_slopes(model, moves)).argmax())
        latents, others = latents_of(model, range(2 * pairs), 1.0).chunk(2)
        groups = (
            latents,
            others,
            resampling(moves, [axis])(latents, others),
            new_appearance(candidate)(latents, others),
        )
        images = [images_of(model, group) for group in groups]
        pictures += [images[group][index] for index in range(4) for group in (0, 2, 3)]
        faces = [*filter(all, zip(*map(find_faces, images), strict=True))]
        unrelated, turned, restyled = (face_changes(faces, group, model.resolution) for group in (1, 2, 3))
        method = {"method": candidate.method, "pairs": len(faces)}
        identity_rows.append(
            {
                **method,
                "slider": axis,
                "yaw_change": mean_of(turned["yaw"]),
                "identity": mean_of(turned["identity"]),
                "same_person": mean_of(1.0 * (turned["identity"] < SAME_PERSON)),
                "identity_unrelated": mean_of(unrelated["identity"]),
                "yaw_unrelated": mean_of(unrelated["yaw"]),
            }
        )
        layout_rows.append(
            {
                **method,
                "landmarks": mean_of(restyled["landmarks"]),
                "landmarks_unrelated": mean_of(unrelated["landmarks"]),
                "ratio": ratio(restyled["landmarks"], unrelated["landmarks"]),
                "yaw_change": mean_of(restyled["yaw"]),
                "identity": mean_of(restyled["identity"]),
            }
        )
    return Report(identity_rows + layout_rows, None), pictures


OPTIONS = [
    MODEL,
    PAIRS.default(150),
    Option("--sefa", required=True, help="a StyleGAN2 of the same pictures"),
    Option("--eigengan", required=True, help="an EigenGAN of them"),
]


def run(options):
    loaded = [*map(posable.load, (options.model, options.sefa, options.eigengan))]
    return table(tables(loaded, options.pairs)[0].rows)
