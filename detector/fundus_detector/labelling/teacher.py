"""Training the slow teacher that tells veins from arteries, at a finer scale than the tracer's."""

from collections.abc import Callable
from pathlib import Path

from fundus_detector.detector import Detector
from fundus_detector.labelling.arches import TEACHER_FAN, TEACHER_SQUARE
from fundus_detector.labels import Label, LabelsError, Reader
from fundus_detector.network.training.architecture import Tracer
from fundus_detector.network.training.fans import load_retina
from fundus_detector.network.training.fit import Course, learn
from fundus_detector.network.training.lessons import tracer_lessons
from fundus_detector.network.training.losses import tracer_loss

_WINDOW = 160, 192


def train_teacher(
    labels: list[Label], read: Reader, teacher: Path, say: Callable[[str], None], steps: int = 4000
) -> None:
    """Write it to `teacher`, as ONNX, with a checkpoint beside it."""
    detector, retinas = Detector(), []
    for label in labels:
        if label.for_learning and (label.veins_mask or label.vessels_mask):
            found = detector(read(label.image))
            if found.disc and found.fovea:
                ends = found.disc.point, found.fovea.point
                retinas.append(load_retina(label, read, TEACHER_SQUARE, *ends))
    if not any(retina.label.veins_mask for retina in retinas):
        raise LabelsError("Tracing arches needs photographs with a veins_mask to learn from.")
    say(f"learning veins from {len(retinas)} photographs")
    lessons = tracer_lessons(retinas, TEACHER_FAN, _WINDOW)
    learn(Course(Tracer, TEACHER_FAN, lessons, tracer_loss, steps), teacher, say)
