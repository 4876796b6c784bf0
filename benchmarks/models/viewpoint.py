"""Measure which of an LC-GAN's codes holds a head's viewpoint, and which its identity, with no truncation."""

import numpy as np
import torch

import posable
from benchmarks.harness import table
from benchmarks.judges import face_judge
from benchmarks.models.quality import ratio
from benchmarks.options import MODEL, PAIRS
from posable.core.pictures import to_images
from posable.evaluate.report import mean_of
from posable.evaluate.sampling import images_of, latents_of


def viewpoint(model, pairs):
    """Return a row with the fraction of pictures in which a face is found, their yaw's deviation, and four ratios.

    A ratio divides the mean change under a new look or a new pose by the mean change between unrelated pictures. It
    is over the pairs in which the mesh finds the original, the changed picture and the unrelated one.
    """
    ours, others = model.z_for(range(2 * pairs)).chunk(2)
    is_geometry = torch.arange(model.z_dim) < model.geometry_dim
    originals, strangers = (_faces_of(model, z) for z in (ours, others))
    changed = {
        "new_look": _faces_of(model, torch.where(is_geometry, ours, others)),
        "new_pose": _faces_of(model, torch.where(is_geometry, others, ours)),
    }
    yaws = [face.yaw for face, _ in filter(None, originals + strangers)]
    row = {"face_found": mean_of(np.array([each is not None for each in originals + strangers], float))}
    if len(yaws) < 2:
        return row
    row["yaw_deviation"] = round(float(np.std(yaws)), 1)
    for name, change in (("yaw", "new_look"), ("yaw", "new_pose"), ("landmarks", "new_look"), ("identity", "new_pose")):
        triples = [*filter(all, zip(originals, changed[change], strangers, strict=True))]
        if len(triples) > 1:
            near, far = (face_changes(triples, group, model.resolution)[name] for group in (1, 2))
            row[f"{name}_{change}"] = ratio(near, far)
    return row


def face_changes(faces, group, width):
    """Return each measure's changes from the first face of each tuple to the one at index `group`."""
    pairs = [(each[0], each[group]) for each in faces]
    return {
        "yaw": np.array([abs(a[0].yaw - b[0].yaw) for a, b in pairs]),
        "landmarks": np.array([face_judge.landmark_distance(a[0], b[0], width) for a, b in pairs]),
        "identity": np.array([np.linalg.norm(a[1] - b[1]) for a, b in pairs]),
    }


def yaw_slopes(model, moves):
    """Return the degrees by which a unit of each direction turns a head: the median over the faces that are found."""

    def yaws(latents):
        return np.array([face.yaw if face else np.nan for face in map(face_judge.find, images_of(model, latents))])

    starts = latents_of(model, range(5), 0.7)
    return np.nan_to_num(np.nanmedian([(yaws(each + moves) - yaws(each - moves)) / 2 for each in starts], axis=0))


def _faces_of(model, z):
    return find_faces(to_images(model.generate(z, truncation=1)))


def find_faces(pictures):
    """Return each picture's face and its identity descriptor, or None where the mesh sees no face."""
    faces = zip(pictures, map(face_judge.find, pictures), strict=True)
    return [face and (face, face_judge.identity(picture, face)) for picture, face in faces]


OPTIONS = [MODEL, PAIRS.default(150)]


def run(options):
    return table([viewpoint(posable.load(options.model), options.pairs)])
