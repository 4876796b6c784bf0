"""Opening one subject of a photo: finding it, fitting the model to it, and separating it from its background."""

from collections.abc import Iterator
from dataclasses import replace

from posable.core.model import Model
from posable.photo.finding import find_subjects
from posable.photo.inversion import Progress, invert
from posable.photo.segmentation import find_subject
from posable.photo.source import Photo
from posable.subject.crop import Crop


def open_subject(
    model: Model, photo: Photo, crop: Crop | None, found: tuple[Crop, ...], *, is_found: bool, tune: bool
) -> Iterator[Progress]:
    """Fit the subject in a crop, or else the most prominent one, as `invert` does, and add its masks.

    `found` holds the photo's subjects, if they have been looked for. `is_found` tells that the crop is one of them.
    """
    if crop is None:
        best = find_subjects(model.generator, photo, guess=True)
        found = tuple(each.crop for each in best if each.is_recognised)
        crop, is_found = best[0].crop, True
    for progress in invert(model, photo, crop, may_move=is_found, tune=tune):
        if inversion := progress.finished:
            subject = find_subject(model.generator, photo, inversion.crop.frame)
            progress = progress._replace(finished=replace(inversion, subject=subject, found=found))
        yield progress
