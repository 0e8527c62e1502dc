"""Files that other people wrote, and a folder of all sorts."""

import shutil
from pathlib import Path

import pydicom.data
from pydicom import dcmread
from tests.rig import camera
from tests.rig.inputs import by_pillow
from tests.rig.programs import fundusd, records

from fundusd.images.photograph import read_photograph

BUNDLED = Path(pydicom.data.__file__).parent


def test_pydicoms_own_files_give_no_traceback_landmark_or_report(tmp_path):
    done = fundusd("detect", BUNDLED, "--output", tmp_path, "--format", "jsonl", status=1)
    found = records(done)
    assert {str(path) for path in BUNDLED.rglob("*.dcm")} <= {one["source"] for one in found}
    assert len(found) > 150
    assert [one for one in found if one["disc"] or one["fovea"] or "a fault" in one["reason"]] == []
    assert [path.name for path in tmp_path.rglob("*.report.dcm")] == []


def test_colours_agree_with_pydicoms_plain_copy_however_another_toolkit_coded_them():
    files = BUNDLED / "test_files"
    plain = dcmread(files / "SC_rgb_rle.dcm").pixel_array.astype(int)
    coded = [*files.glob("SC_rgb_dcmtk_*.dcm"), *files.glob("SC_rgb_jpeg_[dgl]*.dcm")]
    assert len(coded) > 8
    for path in (*coded, files / "SC_rgb_gdcm_KY.dcm", files / "SC_ybr_full_422_uncompressed.dcm"):
        if (pixels := read_photograph(path).pixels).shape == plain.shape:
            assert abs(pixels - plain).mean() < 12, path.name


def test_each_file_in_a_folder_gets_a_line_or_is_counted(tmp_path):
    small = camera.retina()[::32, ::32]
    pictures = {"a.bmp": by_pillow(small, "BMP"), "b.dat": by_pillow(small, "WEBP"), "c.heic": b"?"}
    others = {"notes.txt": b"P1 came late", "labels.csv": b"x,y\n", "README": b"Eyes"}
    for name, content in (pictures | others).items():
        camera.save(content, tmp_path / name)
    shutil.copy(tmp_path / "a.bmp", tmp_path / ".a.bmp")
    done = fundusd("detect", ".", "--format", "jsonl", cwd=tmp_path, status=1)
    listed = {one["source"] for one in records(done)}
    assert listed == {*pictures}
    assert "Passed over as hidden or no picture: 1 hidden, 1 other, 1 .csv, 1 .txt." in done.stderr
