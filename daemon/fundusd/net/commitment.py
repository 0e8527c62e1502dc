"""Storage commitment reports, which come on the outbox's association or on one to the receiver."""

from pydicom import uid
from pynetdicom import evt

from fundus_db import deliveries
from fundus_db.database import Database, DatabaseError
from fundusd.header import number, text
from fundusd.logs import log, log_delivery

STORAGE_COMMITMENT = uid.UID("1.2.840.10008.1.20.1")
_PROCESSING_FAILURE = 0x0110


def record_report(database: Database, event: evt.Event) -> tuple[int, None]:
    """Handle an N-EVENT-REPORT: mark deliveries as committed, or to be sent again.

    The transaction's UID is random, so only the destination that was asked can name it.
    """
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
