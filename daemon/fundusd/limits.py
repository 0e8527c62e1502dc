"""What fundusd refuses. Each is checked before the memory is taken."""

from fundusd.errors import TooLargeError, UnreadableError

INSTANCE_BYTES = 512 * 2**20
PIXELS = 100_000_000
SECONDS = 60
ASSOCIATIONS = 64
PDU_BYTES = 2**20


def check_bytes(size: int) -> None:
    """Refuse a file or data set of this size, if it is past the limit."""
    if size > INSTANCE_BYTES:
        raise TooLargeError(f"larger than the limit of {INSTANCE_BYTES // 2**20} MB")


def check_pixels(width: int, height: int) -> None:
    """Refuse a picture that is empty or past the limit."""
    if width < 1 or height < 1:
        raise UnreadableError(f"the picture is said to be {width} by {height} pixels")
    if width * height > PIXELS:
        limit = PIXELS // 10**6
        raise TooLargeError(f"{width} by {height} pixels is past the limit of {limit} megapixels")
