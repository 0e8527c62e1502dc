"""Storage commitment: asking a destination to keep objects, and hearing its report."""

from collections.abc import Mapping
from contextlib import suppress

from pydicom import uid
from pynetdicom import evt

from fundus_db import deliveries
from fundus_db.database import Database, DatabaseError
from fundusd.deliver.cstore import Form, Link
from fundusd.header import number, text
from fundusd.logs import log, log_delivery
from fundusd.objects.encoding import item

COMMITMENT = Form(uid.UID("1.2.840.10008.1.20.1"))
_WELL_KNOWN_INSTANCE = "1.2.840.10008.1.20.1.1"
_PROCESSING_FAILURE = 0x0110


def ask(link: Link, transaction: str, classes: Mapping[str, str]) -> str | None:
    """`classes` are by SOP Instance UID. Returns why the request was not taken, if it was not."""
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
    return f"the destination answered {status:04X}" if status else None


def hear(database: Database, event: evt.Event) -> tuple[int, None]:
    """The transaction's UID is random, so only the destination that was asked can name it."""
    report = event.event_information
    verdicts: dict[str, str | None] = {
        text(one, "ReferencedSOPInstanceUID"): None
        for one in report.get("ReferencedSOPSequence") or ()
    }
    for one in report.get("FailedSOPSequence") or ():
        failure = f"its storage commitment failed with {number(one, 'FailureReason'):04X}"
        verdicts[text(one, "ReferencedSOPInstanceUID")] = failure
    try:
        answered = deliveries.record_commitment(database, text(report, "TransactionUID"), verdicts)
    except DatabaseError as error:
        log.warning("queue out of reach", reason=str(error))
        return _PROCESSING_FAILURE, None
    for delivery in answered:
        log_delivery(delivery, delivery.state, delivery.reason)
    return 0, None
