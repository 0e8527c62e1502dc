"""Labelled JPEGs through storescu, fundusd and Orthanc, judged by what Orthanc then holds.

python -m benchmarks.loop LABELS.csv SOURCE [--interrupt]
"""

import argparse
import io
import math
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import fmean

import numpy as np
from pydicom import dcmread
from tests.rig import camera, reading
from tests.rig.daemon import Daemon
from tests.rig.pacs import Orthanc, kind_of, source_of
from tests.rig.programs import need, until, validation_errors

from fundus_detector.evaluation.measures import lit_width
from fundus_detector.labels import read_labels, read_mask
from fundus_detector.landmarks import RIGHT_WITHIN
from fundusd.admin.wrap import wrap_jpeg
from fundusd.batch.evaluation import read_labelled


def send(daemon, files):
    return subprocess.Popen(
        [need("storescu"), "-v", "-R", "-xy", "127.0.0.1", str(daemon.port), *files],
        stderr=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        text=True,
        env={"TCP_NODELAY": "1"},
    )


def run(folder, sources, interrupt):
    orthanc = Orthanc(folder / "orthanc").start()
    daemon = Daemon(folder, destinations=[orthanc.destination()], analysis={"workers": 2}).start()
    try:
        files, start = [daemon.file(source) for source in sources], time.perf_counter()
        sending = send(daemon, files)
        if interrupt:
            until(lambda: len(daemon.jobs()) > len(files) // 2 and daemon.jobs("sent"))
            orthanc.stop()
            daemon.kill()
            taken = sending.communicate()[1].count("Received Store Response (Success)")
            print(f"killed with {taken} acknowledged and {len(daemon.jobs('sent'))} in delivery")
            daemon.start()
            orthanc.start()
            sending = send(daemon, files[taken:])
        sending.communicate()
        daemon.settled(600)
        print(f"{time.perf_counter() - start:.1f} s; peak MB by process: {daemon.peak_megabytes()}")
        return orthanc.studies()
    finally:
        daemon.stop()
        orthanc.stop()


def judge(folder, labels, sources, studies):
    invalid, misses, covers = 0, {"disc": [], "fovea": []}, []
    assert len(studies) == len(sources)
    for label, source in zip(labels, sources, strict=True):
        files = studies[source.PatientID, source.StudyInstanceUID]
        invalid += sum(
            bool(validation_errors(camera.save(file, folder / "object"))) for file in files
        )
        objects = {kind_of(one): one for one in (dcmread(io.BytesIO(file)) for file in files)}
        assert len(files) == len(objects) and source_of(objects["report"]) == source.SOPInstanceUID
        groups, rule = (
            reading.groups(objects["report"]),
            RIGHT_WITHIN * lit_width(read_labelled(label.image)),
        )
        assert set(objects) == {"report", "mask", "overlay", "preview"}, label.image
        for name in misses:
            if (truth := getattr(label, name)) and name in groups:
                miss = math.dist(reading.point(groups[name]), truth)
                misses[name].append((miss <= rule, miss * label.published_scale))
        if label.disc_mask:
            truth, mask = (
                read_mask(label.disc_mask, read_labelled),
                reading.mask(objects["mask"], source.SOPInstanceUID),
            )
            covers.append(((mask & truth).sum(), mask.sum(), truth.sum()))
    print(f"{len(sources)} studies, each with one report, mask, overlay and preview")
    print(f"{invalid} objects have errors")
    for name, found in misses.items():
        if found:
            right, errors = zip(*found, strict=True)
            print(f"{name}: {sum(right)} of {len(found)} right, mean error {fmean(errors):.1f} px")
    if covers:
        shared, masked, labelled = np.array(covers).T
        print(
            f"mask: covers {shared.sum() / labelled.sum():.2%} "
            f"(least {min(shared / labelled):.2%}) with {masked.sum() / labelled.sum():.2f} "
            f"times the area (most {max(masked / labelled):.2f})"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labels", type=Path)
    parser.add_argument("source")
    parser.add_argument("--interrupt", action="store_true", help="stop the PACS and kill fundusd")
    asked = parser.parse_args()
    labels = [
        one
        for one in read_labels(asked.labels)
        if (one.source, one.split) == (asked.source, "test")
    ]
    sources = [wrap_jpeg(one.image.read_bytes(), PatientID=f"P{n}") for n, one in enumerate(labels)]
    with tempfile.TemporaryDirectory() as scratch:
        judge(Path(scratch), labels, sources, run(Path(scratch), sources, asked.interrupt))
