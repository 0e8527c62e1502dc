"""A stored photograph with its result drawn on it, for `queue show` and the pages."""

from pathlib import Path

from fundusd.analysis.records import Record
from fundusd.errors import NotAPhotographError, UnreadableError


def draw_stored(request: tuple[Path, Record | None]) -> bytes:
    """A JPEG, from a spool file and the stored result if there is one."""
    # The daemon hands this to a process of its own, and loads none of it.
    from fundusd.analysis.pipeline import READ_WIDTH
    from fundusd.analysis.result import Result
    from fundusd.images.jpeg import encode_picture
    from fundusd.images.photograph import read_photograph

    path, stored = request
    try:
        photograph = read_photograph(path, READ_WIDTH)
    except (NotAPhotographError, OSError) as error:
        raise UnreadableError(getattr(error, "strerror", None) or str(error)) from None
    return encode_picture(
        Result.from_stored(stored).picture(photograph) if stored else photograph.pixels
    )
