"""One job, from its claim to its outcome. `Attempt.run` is the daemon's main path."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from pydicom import Dataset

from fundus_db import queries, studies
from fundus_db.database import Database
from fundus_db.deliveries import Parcel
from fundus_db.jobs import Claim, Lineage, Outcome
from fundus_db.tables import Concern, JobState
from fundus_detector.detector import load_detector
from fundusd.analysis.pipeline import READ_WIDTH, Analysis, analyse
from fundusd.analysis.protocol import view_of
from fundusd.analysis.result import Result
from fundusd.config import Settings
from fundusd.errors import UnreadableError
from fundusd.images.photograph import Photograph, read_photograph
from fundusd.objects.build import build_objects
from fundusd.objects.encoding import encode
from fundusd.objects.origin import Origin
from fundusd.store.routing import destinations_for, route_objects
from fundusd.store.spool import Spool
from fundusd.work.resent_uids import compare_with_last, fingerprint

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
        photograph, header = self._read()
        lineage = self._compare_with_last(photograph)
        if lineage.copy_of:
            return Outcome(JobState.SKIPPED, f"a copy of job {lineage.copy_of}", lineage)
        announce(self._recipients(header))
        analysis = self._detect(photograph)
        objects = self._build_objects(analysis, header, lineage)
        parcels = self._route(objects, header, lineage)
        return _outcome(analysis.result, lineage, objects, parcels)

    def _read(self) -> tuple[Photograph, Dataset]:
        photograph = read_photograph(self.spool.root / self.job.file, READ_WIDTH)
        if photograph.header is None:
            raise UnreadableError("not a DICOM file")
        return photograph, photograph.header

    def _compare_with_last(self, photograph: Photograph) -> Lineage:
        picture = fingerprint(photograph.pixels, photograph.width, photograph.height)
        return compare_with_last(self.job, picture, queries.last_with_uid(self.database, self.job))

    def _recipients(self, header: Dataset) -> tuple[str, ...]:
        destinations = destinations_for(self.settings, self.job.sender, header)
        return tuple(d.name for d in destinations if self.job.send and d.send != ("original",))

    def _detect(self, photograph: Photograph) -> Analysis:
        """A replay may name its own method and model."""
        job, usual = self.job, self.settings.analysis
        method = job.method or usual.method
        model = Path(job.model) if job.model else usual.model if method == usual.method else None
        return analyse(self.spool.root / job.file, load_detector(method, model), photograph)

    def _build_objects(
        self, analysis: Analysis, header: Dataset, lineage: Lineage
    ) -> StoredObjects:
        """Build them, and write them to the spool."""
        job, settings = self.job, self.settings
        origin = Origin(
            header,
            self.database.installation,
            edition=f"{job.replay} {analysis.result.landmarks.model}" if job.replay else "",
            revision=f"{lineage.revision} {job.digest}" if lineage.revision else "",
            place=studies.place_in_study(self.database, job.id),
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
                "sop_class_uid": str(dataset.SOPClassUID),
                "sop_instance_uid": str(dataset.SOPInstanceUID),
                "series_uid": str(dataset.SeriesInstanceUID),
            }
            for kind, dataset in built.items()
        }

    def _previous_report(self) -> dict[str, str] | None:
        """The last report that a PACS may have, in preference to a trial that stayed here."""
        results = queries.results_of(self.database, self.job.id)
        reports = [result.objects["report"] for result in results if result.objects]
        routed = queries.routed_uids(self.database, self.job.id)
        reports = [report for report in reports if report["sop_instance_uid"] in routed] or reports
        return reports[-1] if reports else None

    def _route(self, objects: StoredObjects, header: Dataset, lineage: Lineage) -> list[Parcel]:
        if not self.job.send:
            return []
        return route_objects(
            self.settings, self.job.sender, header, objects, reuses_uid=lineage.reuses_uid
        )


def _outcome(
    result: Result, lineage: Lineage, objects: StoredObjects, parcels: list[Parcel]
) -> Outcome:
    return Outcome(
        state=JobState.DONE if objects else JobState.SKIPPED,
        reason=result.reason,
        lineage=lineage,
        verdict=result.landmarks.status,
        analysis=result.stored(),
        objects=objects,
        parcels=parcels,
        view=view_of(result),
        concern=_concern(result),
    )


def _concern(result: Result) -> Concern | None:
    if result.landmarks.status == "ungradable":
        return Concern.RETAKE
    return Concern.DISPUTED if result.side_disputed else None
