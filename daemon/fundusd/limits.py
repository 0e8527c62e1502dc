"""What fundusd refuses. Each is checked before the memory is taken."""

from fundusd.errors import TooLargeError, UnreadableError

INSTANCE_BYTES = 512 * 2**20
PIXELS = 100_000_000
HEADER_ITEMS, HEADER_ATTRIBUTES = 30_000, 300_000
"""Parsed, an item takes over a kilobyte, however short it is."""
SECONDS = 60
ASSOCIATIONS = 64
SPARE_ASSOCIATIONS, SPARE_FOR_AN_ADDRESS = 16, 2
"""Beyond `ASSOCIATIONS`, for an address that holds fewer than this."""
WAITING_CALLERS = 256
"""Connections whose association request has not all come."""
PDU_BYTES = 2**20


def check_bytes(size: int) -> None:
    """Refuse a file or data set of this size, if it is past the limit."""
    if size > INSTANCE_BYTES:
        raise TooLargeError(f"larger than the limit of {INSTANCE_BYTES // 2**20} MB")


def check_header(items: int, attributes: int) -> None:
    """Refuse a header with this many sequence items and attributes, if it is past the limit."""
    if items > HEADER_ITEMS:
        raise TooLargeError(f"its header is past the limit of {HEADER_ITEMS:,} items")
    if attributes > HEADER_ATTRIBUTES:
        raise TooLargeError(f"its header is past the limit of {HEADER_ATTRIBUTES:,} attributes")


def check_pixels(width: int, height: int) -> None:
    """Refuse a picture that is empty or past the limit."""
    if width < 1 or height < 1:
        raise UnreadableError(f"the picture is said to be {width} by {height} pixels")
    if width * height > PIXELS:
        limit = PIXELS // 10**6
        raise TooLargeError(f"{width} by {height} pixels is past the limit of {limit} megapixels")
