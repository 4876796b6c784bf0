"""Reading exported animations back."""

import av
from PIL import Image, ImageSequence


def frames_of(path, mode="RGB"):
    if path.suffix != ".mp4":
        return [frame.convert(mode) for frame in ImageSequence.Iterator(Image.open(path))]
    with av.open(path) as container:
        return [frame.to_image().convert(mode) for frame in container.decode(video=0)]
