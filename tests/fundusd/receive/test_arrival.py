"""A file's way from the socket to the disk."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tests.rig.programs import small_disk
from xxhash import xxh3_128

from fundusd.receive.arrival import Arrival


@settings(max_examples=20)
@given(st.lists(st.sampled_from([1, 200, 2**17, 2**20, 2**20 + 1]), min_size=1))
def test_every_byte_is_in_the_file_before_it_is_synced(tmp_path_factory, sizes):
    pieces = [random.Random(number).randbytes(size) for number, size in enumerate(sizes)]
    arrival = Arrival(tmp_path_factory.mktemp("incoming"), lambda: True)
    for piece in pieces:
        arrival.write(piece)
    whole = xxh3_128(b"".join(pieces)).digest()
    assert xxh3_128(arrival.path.read_bytes()).digest() == arrival.digest.digest() == whole
    arrival.discard()


@pytest.mark.parametrize("pieces", [9, 40], ids=["in the last bytes", "midway"])
def test_a_disk_that_fills_gives_a_refusal_and_no_file(tmp_path, pieces):
    with small_disk(tmp_path / "disk", 1) as disk:
        (disk / "other").write_bytes(bytes(2**19))
        arrival = Arrival(disk, lambda: True)
        for _ in range(pieces):
            arrival.write(bytes(2**16))
        assert arrival.refusal == "No space left on device"
        assert not arrival.path.exists()
