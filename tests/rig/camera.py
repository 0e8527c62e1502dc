"""Photographs and DICOM files, all made from scikit-image's picture of a left eye."""

import socket
from contextlib import contextmanager
from functools import cache

import cv2
import numpy as np
import simplejpeg
from pydicom import uid
from pydicom.encaps import encapsulate
from pydicom.filereader import read_file_meta_info
from pynetdicom import build_context, evt
from skimage import data
from tests.rig.peer import HANDLERS, VERIFICATION, entity

from fundusd.admin.wrap import wrap_jpeg
from fundusd.objects.encoding import encode, item

SIZE = 704
DISC, FOVEA = (110, 323), (354, 351)
"""Model-labelled, from the picture."""


@cache
def retina():
    rgb = cv2.resize(data.retina(), (SIZE, SIZE), interpolation=cv2.INTER_AREA)
    rgb.flags.writeable = False
    return rgb


def another_picture(number=1):
    return np.ascontiguousarray(np.roll(retina(), 9 * number, axis=0)[:, ::-1])


def jpeg(rgb=None, quality=92):
    return simplejpeg.encode_jpeg(
        np.ascontiguousarray(retina() if rgb is None else rgb), quality, colorsubsampling="422"
    )


def photograph(rgb=None, **attributes):
    """Its pixel data is its UID's alone, as a real photograph's is."""
    attributes.setdefault("SOPInstanceUID", uid.generate_uid(None))
    return wrap_jpeg(commented(jpeg(rgb), str(attributes["SOPInstanceUID"])), **attributes)


def commented(stream, comment):
    comment = comment.encode()
    return stream[:2] + b"\xff\xfe" + (len(comment) + 2).to_bytes(2) + comment + stream[2:]


def native(samples=None, **attributes):
    samples = retina() if samples is None else samples
    bits = 8 * samples.itemsize
    layout = {
        "PhotometricInterpretation": "RGB",
        "BitsAllocated": bits,
        "BitsStored": bits,
        "HighBit": bits - 1,
    }
    size = {"Rows": samples.shape[0], "Columns": samples.shape[1]}
    dataset = photograph(np.zeros((8, 8, 3), np.uint8), **size | layout | attributes)
    dataset.add_new("PixelData", "OB" if bits == 8 else "OW", samples.tobytes())
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    return dataset


def compressed(stream, syntax=uid.JPEGBaseline8Bit, fragments=1, table=True, **attributes):
    dataset = photograph(**attributes)
    dataset.PixelData = encapsulate([stream], fragments, table)
    dataset.file_meta.TransferSyntaxUID = syntax
    return dataset


def same_uids(dataset):
    return {
        key: dataset.get(key) for key in ("SOPInstanceUID", "SeriesInstanceUID", "StudyInstanceUID")
    }


def changed(dataset, without=(), **attributes):
    dataset.update(item(**attributes))
    for keyword in without:
        del dataset[keyword]
    return dataset


def save(dataset, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(dataset if isinstance(dataset, bytes) else encode(dataset))
    return path


@contextmanager
def association(port, *paths, classes=(), ae_title="CAMERA", timeout=60):
    """Offers verification, these classes, and each file's class in the file's own syntax."""
    metas = map(read_file_meta_info, paths)
    forms = {(meta.MediaStorageSOPClassUID, meta.TransferSyntaxUID) for meta in metas}
    contexts = [*map(build_context, (VERIFICATION, *classes))]
    contexts += [build_context(*form) for form in forms]
    link = entity(ae_title, timeout).associate(
        "127.0.0.1", port, contexts, "FUNDUSD", evt_handlers=HANDLERS
    )
    try:
        yield link
    finally:
        link.release()


def store(port, *paths, ae_title="CAMERA", timeout=60):
    """Send files byte for byte. Each gets its status, or None if there was no answer."""
    with association(port, *paths, ae_title=ae_title, timeout=timeout) as link:
        return [_store(link, path) for path in paths]


def _store(link, path):
    try:
        return link.send_c_store(path).get("Status")
    except RuntimeError:
        return None


def echo(port, ae_title="CAMERA"):
    with association(port, ae_title=ae_title) as link:
        return link.is_established and link.send_c_echo().get("Status") == 0


def poisoned(how):
    """A JPEG on which the saboteur will CRASH or HANG."""
    return commented(jpeg(), f"{how} THE DECODER")


@contextmanager
def held_open(port):
    """An association that says no more, without the two threads that pynetdicom would keep."""
    with socket.create_connection(("127.0.0.1", port), 30) as line:
        line.sendall(_association_request(port))
        assert line.recv(1) == b"\x02"
        yield line


@cache
def _association_request(port):
    sent = []
    handlers = [(evt.EVT_DATA_SENT, lambda event: sent.append(event.data))]
    contexts = [build_context(VERIFICATION)]
    entity("CAMERA", 30).associate("127.0.0.1", port, contexts, evt_handlers=handlers).release()
    return sent[0]
