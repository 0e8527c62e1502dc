"""The whole loop on loopback: a camera, a real daemon, and a PACS that writes to a folder."""

import queue
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from pydicom.encaps import get_frame
from pynetdicom import AE, evt
from skimage import data

from fundusd.admin.check import forms_by_kind
from fundusd.admin.wrap import wrap_jpeg
from fundusd.config import Destination
from fundusd.deliver.cstore import Form, UnreachableError, connect
from fundusd.errors import UsageError
from fundusd.images.jpeg import encode_picture
from fundusd.net.ports import free_ports
from fundusd.objects.encoding import encode

_SETTINGS = """\
listen.port = {listen}
web.port = {web}
storage.reserve_mb = 1
analysis.workers = 1

[[destinations]]
name = "pacs"
ae_title = "PACS"
host = "127.0.0.1"
port = {pacs}
send = ["report", "mask", "overlay", "preview"]
"""
_PATIENCE = 120


def run_demo(output: Path, tell: Callable[[str], None]) -> None:
    """Send one photograph through a daemon, and leave what the PACS stored in `output`."""
    output.mkdir(parents=True, exist_ok=True)
    photograph = output / "photograph.dcm"
    photograph.write_bytes(encode(wrap_jpeg(encode_picture(data.retina()), ImageLaterality="L")))
    listen, web, pacs = free_ports(3)
    with (
        _pacs(pacs, output) as stored,
        _daemon(_SETTINGS.format(listen=listen, web=web, pacs=pacs)) as daemon,
    ):
        tell(f"fundusd is starting on port {listen}, with a PACS on port {pacs}.")
        _send(photograph, listen, daemon)
        tell(f"A camera sent {photograph}")
        try:
            for _ in range(4):
                tell(f"The PACS stored {stored.get(timeout=_PATIENCE)}")
        except queue.Empty:
            raise UsageError("The results did not arrive. The daemon's log is above.") from None
    tell(f"Open {output / 'picture.jpg'} to see what was found.")


@contextmanager
def _pacs(port: int, output: Path) -> Iterator[queue.Queue[Path]]:
    stored, entity = queue.Queue[Path](), AE("PACS")
    kinds = {}
    for kind, form in forms_by_kind("enhanced").items():
        entity.add_supported_context(form.sop_class, list(form.syntaxes))
        kinds[form.sop_class] = kind

    def store(event: evt.Event) -> int:
        kind = kinds[event.dataset.SOPClassUID]
        (output / f"{kind}.dcm").write_bytes(event.encoded_dataset())
        if kind == "preview":
            (output / "picture.jpg").write_bytes(get_frame(event.dataset.PixelData, 0))
        stored.put(output / f"{kind}.dcm")
        return 0

    entity.start_server(("127.0.0.1", port), block=False, evt_handlers=[(evt.EVT_C_STORE, store)])
    try:
        yield stored
    finally:
        entity.shutdown()


@contextmanager
def _daemon(settings: str) -> Iterator[subprocess.Popen[bytes]]:
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "fundusd.toml")
        config.write_text(settings)
        with subprocess.Popen(
            [sys.executable, "-m", "fundusd", "serve", "--config", config]
        ) as daemon:
            try:
                yield daemon
            finally:
                daemon.terminate()


def _send(photograph: Path, port: int, daemon: subprocess.Popen[bytes]) -> None:
    target = Destination(name="fundusd", ae_title="FUNDUSD", host="127.0.0.1", port=port)
    form, deadline = Form.of(photograph, "original"), time.monotonic() + _PATIENCE
    while daemon.poll() is None and time.monotonic() < deadline:
        try:
            with connect("CAMERA", target, [form]) as link:
                if not link.store(photograph, form)[1]:
                    return
                break
        except UnreachableError:
            time.sleep(0.1)
    raise UsageError("The daemon did not take the photograph. Its log is above.")
