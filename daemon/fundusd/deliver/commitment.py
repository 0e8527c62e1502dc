"""Storage commitment: asking a destination to keep objects."""

from collections.abc import Mapping
from contextlib import suppress

from fundusd.deliver.cstore import Form, Link, is_success
from fundusd.net.commitment import STORAGE_COMMITMENT
from fundusd.objects.encoding import item

COMMITMENT = Form(STORAGE_COMMITMENT)
_WELL_KNOWN_INSTANCE = "1.2.840.10008.1.20.1.1"


def ask(link: Link, transaction: str, classes: Mapping[str, str]) -> str | None:
    """Request commitment to some objects, and return the reason if the request is not taken.

    `classes` gives each object's SOP class, by its SOP Instance UID.
    """
    if not link.accepts(COMMITMENT):
        return "the destination does not accept storage commitment"
    objects = [
        item(ReferencedSOPClassUID=classes[one], ReferencedSOPInstanceUID=one) for one in classes
    ]
    request, status = item(TransactionUID=transaction, ReferencedSOPSequence=objects), None
    with suppress(RuntimeError):
        answer, _ = link.association.send_n_action(
            request, 1, COMMITMENT.sop_class, _WELL_KNOWN_INSTANCE
        )
        status = answer.get("Status")
    if status is None:
        return "the connection broke before an answer"
    return None if is_success(status) else f"the destination answered {status:04X}"
