"""Writing PNG."""

import cv2

from fundus_detector.arrays import Array
from fundus_detector.mask import Mask


def encode_png(pixels: Array) -> bytes:
    """Write grey or RGB pixels as a PNG."""
    return cv2.imencode(".png", pixels[..., ::-1] if pixels.ndim == 3 else pixels)[1].tobytes()


def encode_mask(mask: Mask) -> bytes:
    """Write a mask as a grey PNG of its photograph's size."""
    fast = [cv2.IMWRITE_PNG_FILTER, cv2.IMWRITE_PNG_FILTER_NONE]
    return cv2.imencode(".png", mask.pixels(), fast)[1].tobytes()
