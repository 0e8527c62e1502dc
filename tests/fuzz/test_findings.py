"""What fuzzing has found."""

import pytest
from tests.rig import camera

from fundusd.config import load_settings
from fundusd.errors import UnreadableError, UsageError
from fundusd.header import raw, read_dicom
from fundusd.objects.encoding import encode
from fundusd.store.digests import pixel_digest


def test_an_unknown_value_representation_is_no_fault_of_fundusds(tmp_path):
    file = encode(camera.native(camera.retina()[:8, :8]))
    file = file.replace(b"\x08\0\x50\0SH", b"\x08\0\x50\0QQ").replace(
        b"\0OB\0\0\xc0", b"\0QQ\0\0\xc0"
    )
    dataset = read_dicom(camera.save(file, tmp_path / "file"))
    assert raw(dataset, "AccessionNumber") == b""
    with pytest.raises(UnreadableError, match="pixel data"):
        pixel_digest(dataset)


def test_settings_that_are_nested_without_end_get_a_message(tmp_path):
    with pytest.raises(UsageError, match="not valid TOML"):
        load_settings(camera.save(b"a = " + b"{b = " * 5000, tmp_path / "fundusd.toml"))
