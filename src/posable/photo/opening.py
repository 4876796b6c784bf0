"""Opening one subject of a photo: finding it, fitting the model to it, and separating it from its background."""

from collections.abc import Iterator
from dataclasses import replace

from posable.core.model import Model
from posable.photo.finding import find_subjects
from posable.photo.inversion import Progress, invert
from posable.photo.segmentation import downloading_sam, masks_of
from posable.photo.source import Photo
from posable.subject.crop import Crop
from posable.subject.masks import oval_mask


def open_subject(
    model: Model, photo: Photo, crop: Crop | None, found: tuple[Crop, ...], *, is_found: bool, tune: bool
) -> Iterator[Progress]:
    """Fit the subject in a crop, or else the most prominent one, as `invert` does, and add its masks.

    `found` holds the photo's subjects, if they have been looked for. `is_found` tells that the crop is one of them.
    """
    yield from (Progress("download", done) for done in downloading_sam())
    if crop is None:
        best = find_subjects(model.generator, photo, guess=True)
        found = tuple(each.crop for each in best if each.is_recognised)
        crop, is_found = best[0].crop, True
    for progress in invert(model, photo, crop, may_move=is_found, tune=tune):
        if inversion := progress.finished:
            if inversion.stage == "encoder":  # the crop may still move
                subject, head = oval_mask(photo.size, inversion.crop), None
            elif inversion.stage == "latent":
                subject, head = masks_of(model.generator, photo, inversion.crop)
            progress = progress._replace(finished=replace(inversion, subject=subject, head=head, found=found))
        yield progress
