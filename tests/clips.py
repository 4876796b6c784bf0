"""Tiny videos, animations and tars for tests."""

import io
import tarfile
from contextlib import closing

import av
import numpy as np
from PIL import Image

from posable.data.reading import decode
from posable.data.sources import open_source
from posable.data.survey import survey


def square_at(place, size=(64, 48)):
    """Return a blue picture with a red top left corner, and a white square whose position depends on `place`."""
    image = Image.new("RGB", size, (30, 60, 200))
    image.paste((220, 30, 30), (0, 0, 16, 12))
    left = 4 + 8 * (place % 7)
    top = 16 + 8 * (place // 7)
    image.paste("white", (left, top, left + 8, top + 8))
    return image


def write_video(path, frames, codec="libx264", prepare=lambda stream: None, rate=10, **container_options):
    with av.open(str(path), "w", options=container_options) as container:
        stream = container.add_stream(codec, rate, width=frames[0].width, height=frames[0].height, bit_rate=400_000)
        prepare(stream)
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_image(frame)))
        container.mux(stream.encode())
    return path


def write_animation(path, frames):
    frames[0].save(path, save_all=True, append_images=frames[1:], duration=50, lossless=True)
    return path


def write_tar(path, members, mode="w"):
    """Write a tar of members, each a pair of a name and its content, or a TarInfo with none."""
    with tarfile.open(path, mode) as archive:
        for member in members:
            if isinstance(member, tarfile.TarInfo):
                archive.addfile(member)
            else:
                header = tarfile.TarInfo(member[0])
                header.size = len(member[1])
                archive.addfile(header, io.BytesIO(member[1]))
    return path


def read_all(data, *arguments, **options):
    """Return the usable pictures of the data as arrays by name, its survey, and its clips."""
    with closing(open_source(data, *arguments, **options)) as source:
        found = survey(source, (16, 16), "crop", lambda _: None, lambda: None)
        pictures = {}
        for index in found.usable:
            with source.open(index) as file:
                pictures[source.names[index]] = np.asarray(decode(file, source.names[index]))
        return pictures, found, source.clips


def write_video_with_tone(path, frames, rate=10):
    """Write a video whose sound is a tone of 440 Hz."""
    with av.open(str(path), "w") as container:
        video = container.add_stream("libx264", rate, {"crf": "12"}, width=frames[0].width, height=frames[0].height)
        audio = container.add_stream("aac", 48000, layout="mono")
        tone = 0.4 * np.sin(2 * np.pi * 440 * np.arange(round(48000 * len(frames) / rate)) / 48000)
        sound = av.AudioFrame.from_ndarray(tone[None].astype(np.float32), "fltp", "mono")
        sound.sample_rate, sound.pts = 48000, 0
        packets = [packet for frame in frames for packet in video.encode(av.VideoFrame.from_image(frame))]
        container.mux([*packets, *video.encode(), *audio.encode(sound), *audio.encode()])
    return path


def tone_of(path):
    """Return the pitch of a video's sound in Hz, and its length in seconds."""
    with av.open(str(path)) as container:
        samples = np.concatenate([frame.to_ndarray()[0] for frame in container.decode(audio=0)])
    return np.abs(np.fft.rfft(samples, 48000)).argmax(), len(samples) / 48000
