"""A site's spool and queue without its processes: the test itself receives and works."""

from functools import cached_property

from tests.rig import camera
from tests.rig.daemon import Daemon

from fundus_db import deliveries, jobs
from fundus_db.tables import DeliveryState
from fundusd.config import load_settings
from fundusd.header import read_dicom
from fundusd.receive.intake import Intake
from fundusd.store.database import open_database
from fundusd.store.digests import file_digest
from fundusd.work.job import Attempt


def destination(name="pacs", **more):
    """One that nothing will call."""
    address = {"ae_title": name.upper(), "host": "127.0.0.1", "port": 1}
    return {"name": name, **address, "send": ["report"], "senders": "all", **more}


class Offline(Daemon):
    def __init__(self, folder, **settings):
        super().__init__(folder, **{"destinations": [destination()]} | settings)

    @property
    def settings(self):
        return load_settings(self.config)

    @cached_property
    def database(self):
        with self.spool.locked():
            return open_database(self.settings.storage, self.spool)

    def close(self):
        if database := vars(self).pop("database", None):
            database.close()

    @property
    def intake(self):
        return Intake(self.settings, self.spool, self.database)

    def receive(self, *datasets, sender="CAMERA"):
        intake = self.intake
        for dataset in datasets:
            path = camera.save(dataset, self.spool.root / "arriving")
            intake.take(path, file_digest(path), read_dicom(path, pixels=False), sender)
        return self

    def work(self):
        settings = self.settings
        while job := jobs.claim(self.database):
            outcome = Attempt(settings, self.spool, self.database, job).run(lambda names: None)
            assert jobs.finish(self.database, job.id, job.token, outcome)
        return self

    def deliver(self):
        """Record that each destination took all that waited."""
        for one in self.settings.destinations:
            while batch := deliveries.claim(self.database, one.name, 99):
                for delivery in batch:
                    assert deliveries.offer(self.database, delivery)
                    deliveries.settle(self.database, delivery, DeliveryState.SENT)
        return self

    def take(self, *datasets, sender="CAMERA"):
        """All jobs, once these have gone the whole way."""
        return self.receive(*datasets, sender=sender).work().deliver().jobs()

    def bytes_on_disk(self):
        return b"".join(path.read_bytes() for path in self.spool.root.rglob("*") if path.is_file())


def zero_a_block(path, at=2048):
    with path.open("r+b") as file:
        file.seek(min(at, path.stat().st_size // 2))
        file.write(bytes(512))
