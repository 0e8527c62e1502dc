"""One job, from its claim to its outcome. `Attempt.run` is the daemon's main path."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from pydicom import Dataset

from fundus_db import queries, studies
from fundus_db.database import Database
from fundus_db.deliveries import NewDelivery
from fundus_db.duplicates import Comparison, forwarded_to, others_with_uid
from fundus_db.jobs import Claim, Outcome
from fundus_db.tables import ORIGINAL, Concern, Job, JobState
from fundus_detector.detector import load_detector
from fundusd.analysis.grading import grade, view_of
from fundusd.analysis.pipeline import READ_WIDTH, Analysis, analyse
from fundusd.analysis.protocol import adequate_for, retakes_settled
from fundusd.analysis.result import Result
from fundusd.config import Settings
from fundusd.errors import NotAPhotographError
from fundusd.header import read_dicom
from fundusd.images.photograph import Photograph, photograph_in
from fundusd.images.scope import claims_fundus
from fundusd.objects.build import build_objects
from fundusd.objects.encoding import encode
from fundusd.objects.origin import Origin
from fundusd.store import digests
from fundusd.store.routing import destinations_for, route_objects, route_original
from fundusd.store.spool import Spool
from fundusd.work import resent_uids

StoredObjects = dict[str, dict[str, str]]
"""Each object's spool file and UIDs, by kind."""


@dataclass(frozen=True)
class Attempt:
    """One worker's attempt at the job that it has claimed."""

    settings: Settings
    spool: Spool
    database: Database
    job: Claim

    def run(self, announce: Callable[[tuple[str, ...]], None]) -> Outcome:
        """Read, detect, build the objects, route them, and return what is to be recorded.

        `announce` is told early which destinations will get objects.
        """
        if cause := self.spool.damage(self.job.file, self.job.digest):
            return Outcome(JobState.FAILED, f"its file in the spool {cause}", damaged=True)
        header, pixel_digest, photograph = self._read()
        comparison, copies = self._compare(photograph, pixel_digest)
        originals = self._route_original(header, comparison, copies)
        if isinstance(photograph, NotAPhotographError):
            return Outcome(JobState.SKIPPED, str(photograph), comparison, deliveries=originals)
        recipients = self._recipients(header, copies)
        if resent_uids.adds_nothing(copies, recipients):
            reason = f"a copy of job {comparison.copy_of}"
            return Outcome(JobState.SKIPPED, reason, comparison, deliveries=originals)
        announce(recipients if self.job.send else ())
        analysis = self._detect(photograph)
        objects = self._build_objects(analysis, header, comparison, copies)
        routed = self._route(objects, header, comparison, recipients)
        outcome = _outcome(analysis.result, comparison, objects, [*originals, *routed])
        outcome = self._with_grade(outcome, analysis.result)
        return replace(outcome, belies_header=not objects and claims_fundus(header))

    def _read(self) -> tuple[Dataset, str | None, Photograph | NotAPhotographError]:
        """The header, the digest of the pixel data, and the photograph or why it is none."""
        dataset = read_dicom(self.spool.root / self.job.file)
        pixel_digest = digests.pixel_digest(dataset)
        try:
            return dataset, pixel_digest, photograph_in(dataset, READ_WIDTH)
        except NotAPhotographError as error:
            return dataset, pixel_digest, error

    def _compare(
        self, photograph: Photograph | NotAPhotographError, pixel_digest: str | None
    ) -> tuple[Comparison, list[Job]]:
        """How it stands to the others with its UID, and those of them that it is a copy of."""
        picture = b""
        if isinstance(photograph, Photograph):
            size = photograph.width, photograph.height
            picture = resent_uids.fingerprint(photograph.pixels, *size)
        others = others_with_uid(self.database, self.job.sop_instance_uid, self.job.id)
        comparison = resent_uids.compare(self.job, picture, pixel_digest, others)
        return comparison, resent_uids.earlier_copies(comparison, others)

    def _route_original(
        self, header: Dataset, comparison: Comparison, copies: list[Job]
    ) -> list[NewDelivery]:
        """Intake forwards only what is surely new. The rest goes where it has not gone before."""
        job = self.job
        routed = route_original(self.settings, job, header, reuses_uid=comparison.reuses_uid)
        if not routed or job.fingerprint is not None or any(c.corrected_by for c in copies):
            return []
        ids = [job.id, *(copy.id for copy in copies)]
        have_it = forwarded_to(self.database, job, ids, comparison.pixel_digest)
        return [new for new in routed if new.destination not in have_it]

    def _recipients(self, header: Dataset, copies: list[Job]) -> tuple[str, ...]:
        """The destinations for its results, but for those that have them from a copy."""
        served = resent_uids.served_by(copies)
        destinations = destinations_for(self.settings, self.job.sender, header)
        return tuple(d.name for d in destinations if d.send != (ORIGINAL,) and d.name not in served)

    def _detect(self, photograph: Photograph) -> Analysis:
        """A replay may name its own method and model."""
        job, usual = self.job, self.settings.analysis
        method = job.method or usual.method
        model = Path(job.model) if job.model else usual.model if method == usual.method else None
        detector = load_detector(method, model)
        return analyse(self.spool.root / job.file, detector, photograph, usual.edge_margin)

    def _build_objects(
        self, analysis: Analysis, header: Dataset, comparison: Comparison, copies: list[Job]
    ) -> StoredObjects:
        """Build them, and write them to the spool."""
        job, settings = self.job, self.settings
        # A copy's objects get the UIDs of the first's, in case one archive gets both.
        first = copies[-1] if copies else job
        origin = Origin(
            header,
            self.database.installation,
            edition=f"{job.replay} {analysis.result.landmarks.model}" if job.replay else "",
            revision=f"{comparison.revision} {first.digest}" if comparison.revision else "",
            place=studies.place_in_study(self.database, job.id),
            # An archive may compare what it gets again under one UID, so the dates stay too.
            made=datetime.now(UTC)
            if job.replay
            else datetime.fromtimestamp(first.received_at, UTC),
        )
        destinations = destinations_for(settings, job.sender, header)
        built = build_objects(
            analysis,
            origin,
            mask_margin=settings.analysis.mask_margin,
            report_class=settings.analysis.report_class,
            preview=any("preview" in destination.send for destination in destinations),
            predecessor=self._previous_report() if job.replay else None,
        )
        encoded = {kind: encode(dataset) for kind, dataset in built.items()}
        files = self.spool.write_objects(job.id, job.token, encoded)
        return {
            kind: {
                "file": files[kind],
                "digest": digests.bytes_digest(encoded[kind]),
                "sop_class_uid": str(dataset.SOPClassUID),
                "sop_instance_uid": str(dataset.SOPInstanceUID),
                "series_uid": str(dataset.SeriesInstanceUID),
            }
            for kind, dataset in built.items()
        }

    def _with_grade(self, outcome: Outcome, result: Result) -> Outcome:
        """Add which fields it will do for, and the earlier photographs that it is a retake of."""
        job, settings = self.job, self.settings
        protocol = settings.protocol_of(job.sender, job.camera)
        graded = grade(result, protocol, settings.analysis.edge_margin)
        is_adequate = adequate_for(settings, graded)
        study = studies.study_with_retakes_due(self.database, job.id) if is_adequate else []
        settled = retakes_settled(settings, study, job.id, graded)
        return replace(outcome, grade=graded, retake_of=settled)

    def _previous_report(self) -> dict[str, str] | None:
        """The last report that a PACS may have, in preference to a trial that stayed here."""
        results = queries.results_of(self.database, self.job.id)
        reports = [result.objects["report"] for result in results if result.objects]
        routed = queries.routed_uids(self.database, self.job.id)
        reports = [report for report in reports if report["sop_instance_uid"] in routed] or reports
        return reports[-1] if reports else None

    def _route(
        self,
        objects: StoredObjects,
        header: Dataset,
        comparison: Comparison,
        recipients: tuple[str, ...],
    ) -> list[NewDelivery]:
        routed = route_objects(
            self.settings, self.job.sender, header, objects, reuses_uid=comparison.reuses_uid
        )
        return [new for new in routed if self.job.send and new.destination in recipients]


def _outcome(
    result: Result, comparison: Comparison, objects: StoredObjects, routed: list[NewDelivery]
) -> Outcome:
    return Outcome(
        state=JobState.DONE if objects else JobState.SKIPPED,
        reason=result.reason,
        comparison=comparison,
        verdict=result.landmarks.status,
        analysis=result.stored(),
        objects=objects,
        deliveries=routed,
        view=view_of(result),
        concern=_concern(result),
        blank=not comparison.fingerprint or resent_uids.is_blank(comparison.fingerprint),
    )


def _concern(result: Result) -> Concern | None:
    if result.landmarks.status == "ungradable":
        return Concern.RETAKE
    return Concern.DISPUTED if result.side_disputed else None
