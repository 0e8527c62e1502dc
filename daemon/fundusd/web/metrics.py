"""What Prometheus is told. `deploy/alerts.yml` watches these."""

from collections.abc import Iterator, Mapping
from contextlib import suppress

from prometheus_client import CollectorRegistry, Counter
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from fundus_db import queries, tallies
from fundus_db.database import Database, DatabaseError
from fundus_db.tables import LIVE, REPLAY, JobState
from fundusd.config import Settings
from fundusd.store.spool import Spool
from fundusd.web.site import Site
from fundusd.work.messages import Finished

_VERDICTS = "ok", "ungradable", "skipped", "failed"
MOST_CAMERAS = 200
"""How many get a label, besides those in the settings. The rest of a sender's count as `other`."""


class Metrics(Collector):
    """Counts what the daemon reports, and reads the rest from the queue at each scrape."""

    def __init__(self, settings: Settings, spool: Spool, database: Database) -> None:
        self._settings, self._spool, self._database = settings, spool, database
        self.registry = CollectorRegistry()
        self._answers = Counter(
            "fundusd_received",
            "Files offered, by the answer given.",
            ["sender", "answer"],
            registry=self.registry,
        )
        self._verdicts = Counter(
            "fundusd_verdicts",
            "Live jobs finished.",
            ["sender", "camera", "verdict"],
            registry=self.registry,
        )
        self._no_fundus = Counter(
            "fundusd_skipped_for_pixels",
            "Live jobs from an eye's camera whose pixels show no fundus.",
            ["sender", "camera"],
            registry=self.registry,
        )
        self._inadequate = Counter(
            "fundusd_inadequate",
            "Live photographs that were unclear or badly positioned.",
            ["sender", "camera"],
            registry=self.registry,
        )
        self._cameras: set[tuple[str, str]] = set()
        self._labels: set[str] = set()
        for sender in settings.senders:
            self._label(sender.label)
        for known in tallies.recent_cameras(database, MOST_CAMERAS // 2):
            self._camera_labels(*known)

    def watch(self, site: Site) -> None:
        """Begin to report the gauges, now that the daemon's parts are there."""
        self._site = site
        self.registry.register(self)

    def count_answer(self, sender: str, status: int) -> None:
        """Count a C-STORE."""
        self._answers.labels(self._label(sender), "refused" if status else "stored").inc()

    def count_verdict(self, job: Finished) -> None:
        """Count a live job that has ended."""
        # A PACS may forward any scanner's files, and those are no cameras.
        is_foreign = job.verdict == JobState.SKIPPED and not job.belies_header
        known = (job.sender, job.camera) in self._cameras
        labels = self._camera_labels(job.sender, job.camera if known or not is_foreign else "other")
        self._verdicts.labels(*labels, job.verdict).inc()
        self._no_fundus.labels(*labels).inc(job.belies_header)
        self._inadequate.labels(*labels).inc(job.inadequate)

    def _camera_labels(self, sender: str, camera: str) -> tuple[str, str]:
        """A camera's sender and name as labels. Its series start at 0, as a sender's do."""
        labels = self._label(sender), camera
        if labels not in self._cameras:
            is_named = any(one.name == camera for one in self._settings.cameras)
            if len(self._cameras) >= MOST_CAMERAS and not is_named:
                labels = labels[0], "other"
            self._cameras.add(labels)
            self._no_fundus.labels(*labels)
            self._inadequate.labels(*labels)
            for verdict in _VERDICTS:
                self._verdicts.labels(*labels, verdict)
        return labels

    def _label(self, sender: str) -> str:
        """A sender's label. Its series start at 0, or a rate would miss their first step."""
        if sender not in self._labels:
            if len(self._labels) > len(self._settings.senders) + 100:
                return "other"
            self._labels.add(sender)
            for answer in ("stored", "refused"):
                self._answers.labels(sender, answer)
        return sender

    def collect(self) -> Iterator[GaugeMetricFamily]:
        """Give the gauges. Those of health come even if the database does not answer."""
        health = self._site.health()
        yield GaugeMetricFamily("fundusd_healthy", "1 if /health says ok.", health.status == "ok")
        causes = dict.fromkeys((*health.faults, *health.troubles), 1)
        yield _gauge("trouble", "1 for each cause that /health names.", "cause", causes)
        up = {o.destination.name: o.trouble is None for o in self._site.runner.outboxes}
        yield _gauge(
            "destination_up", "0 if it could not be reached when last called.", "destination", up
        )
        room = self._spool.free_bytes() - self._settings.storage.reserve_mb * 2**20
        yield GaugeMetricFamily("fundusd_disk_room_bytes", "Free space above the reserve.", room)
        with suppress(DatabaseError):
            yield from self._of_queue()

    def _of_queue(self) -> Iterator[GaugeMetricFamily]:
        database = self._database
        priorities = {"live": LIVE, "replay": REPLAY}
        queued = {
            name: queries.count_jobs(database, JobState.QUEUED, p) for name, p in priorities.items()
        }
        yield _gauge("queued", "Jobs that wait for a worker.", "priority", queued)
        jobs = {
            state: queries.count_jobs(database, state)
            for state in ("running", "failed", "unrouted", "damaged", "corrected")
        }
        yield _gauge("jobs", "Jobs in these states.", "state", jobs)

        open_deliveries = GaugeMetricFamily(
            "fundusd_deliveries", "Deliveries in these states.", labels=["destination", "state"]
        )
        none = dict.fromkeys((d.name for d in self._settings.destinations), 0)
        for state in ("pending", "held", "refused", "withdraw", "uncommitted"):
            for name, count in (none | queries.count_deliveries(database, state)).items():
                open_deliveries.add_metric([name, state], count)
        yield open_deliveries

        seen = {
            label: queries.last_received(database, label) or 0 for label in sorted(self._labels)
        }
        yield _gauge(
            "last_received_timestamp_seconds",
            "When its last new file came; 0 if none has.",
            "sender",
            seen,
        )
        # A camera that is its own sender is watched as that.
        behind = [name for sender, name in sorted(self._cameras) if name not in (sender, "other")]
        yield _gauge(
            "camera_last_received_timestamp_seconds",
            "When its last new file came.",
            "camera",
            {name: queries.last_received(database, name, of_camera=True) or 0 for name in behind},
        )


def _gauge(name: str, meaning: str, label: str, values: Mapping[str, float]) -> GaugeMetricFamily:
    family = GaugeMetricFamily(f"fundusd_{name}", meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family
