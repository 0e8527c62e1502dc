"""pynetdicom for the tests' cameras and PACS, which share no network code with fundusd."""

import socket

from pynetdicom import AE, _config, evt

VERIFICATION, COMMITMENT = "1.2.840.10008.1.1", "1.2.840.10008.1.20.1"


def entity(ae_title, timeout):
    _config.LOG_HANDLER_LEVEL = "none"
    _config.STORE_SEND_CHUNKED_DATASET = True  # Files go byte for byte, however broken.
    made = AE(ae_title)
    made.maximum_pdu_size = 2**17
    made.connection_timeout = made.acse_timeout = min(timeout, 10)
    made.dimse_timeout = made.network_timeout = timeout
    return made


def _connected(event):
    link, get = event.assoc, event.assoc.dimse.get_msg
    link.dul.socket.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    # On a loaded machine, the association's thread would now and then drop an awaited answer.
    link.dimse.get_msg = lambda block=False: (
        get(block) if block or link._reactor_checkpoint.is_set() else (None, None)
    )


HANDLERS = [(evt.EVT_CONN_OPEN, _connected)]
