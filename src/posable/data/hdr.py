"""Converts high dynamic range pixels (ITU-R BT.2100) to sRGB, with the reference white of BT.2408 as white."""

import functools

import cv2
import numpy as np

PQ = 16  # the transfer functions and the primaries, by their numbers in ITU-T H.273
HLG = 18
_BT709 = 1

_WHITE_NITS = 203
_HLG_PEAK_NITS = 1000
_HLG_GAMMA = 1.2  # of a display with that peak
_LUMINANCE = np.array([0.2627, 0.6780, 0.0593], np.float32)
_BT2020_TO_BT709 = np.array([[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]])
_KNEE = 0.9  # of white; brighter light is compressed into what is left
_LEVELS = 2**16


def tone_mapped(signal: np.ndarray, transfer: int, primaries: int) -> np.ndarray:
    """Convert uint16 RGB [height, width, 3] in PQ or HLG to 8-bit sRGB. Highlights keep their hue."""
    light = _linear_light(transfer)[signal]
    if transfer == HLG:
        light *= (_HLG_PEAK_NITS / _WHITE_NITS * (light @ _LUMINANCE) ** (_HLG_GAMMA - 1))[..., None]
    if primaries != _BT709:
        light = cv2.transform(light, _BT2020_TO_BT709).clip(min=0)
    brightest = functools.reduce(np.maximum, np.moveaxis(light, 2, 0)).clip(min=_KNEE)
    compressed = _KNEE + (1 - _KNEE) * np.tanh((brightest - _KNEE) / (1 - _KNEE))
    light *= ((_LEVELS - 1) * compressed / brightest)[..., None]
    return _srgb_values()[light.astype(np.uint16)]


@functools.cache
def _linear_light(transfer: int) -> np.ndarray:
    """Return the light of each signal level: the display's as a fraction of white for PQ, the scene's for HLG."""
    signal = np.linspace(0, 1, _LEVELS)
    if transfer == HLG:
        light = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
    else:
        power = signal ** (1 / 78.84375)
        nits = 10_000 * ((power - 0.8359375).clip(min=0) / (18.8515625 - 18.6875 * power)) ** (1 / 0.1593017578125)
        light = nits / _WHITE_NITS
    return light.astype(np.float32)


@functools.cache
def _srgb_values() -> np.ndarray:
    light = np.linspace(0, 1, _LEVELS)
    encoded = np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
    return (255 * encoded).round().astype(np.uint8)
