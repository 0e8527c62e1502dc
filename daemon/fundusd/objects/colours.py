"""Colours as DICOM objects state them."""

from functools import cache

import cv2
import numpy as np
from PIL import ImageCms


@cache
def cielab(rgb: tuple[int, int, int]) -> tuple[int, ...]:
    """Convert an sRGB colour to CIELab, scaled to 16 bits (PS3.3 C.10.7.1.1)."""
    lab = cv2.cvtColor(np.array([[rgb]], np.float32) / 255, cv2.COLOR_RGB2Lab)
    lightness, a, b = lab[0, 0].tolist()
    scaled = lightness * 655.35, (a + 128) * 257, (b + 128) * 257
    return tuple(min(65535, round(value)) for value in scaled)


@cache
def srgb_profile() -> bytes:
    """Make an sRGB profile of the input class, which DICOM wants. A display's has the same tags."""
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    return profile[:12] + b"scnr" + profile[16:]
