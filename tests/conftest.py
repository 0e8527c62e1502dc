import itertools
import os
from contextlib import ExitStack

import pytest
from hypothesis import HealthCheck, settings
from tests.rig.daemon import Daemon
from tests.rig.pacs import Pacs
from tests.rig.postgres import Postgres

from fundus_db.database import Database

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
os.environ.pop("FUNDUSD_CONFIG", None)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = (
            "failed",
            f"Nothing may be skipped in CI: {report.longrepr}",
        )
    return report


@pytest.fixture
def running():
    """Starts a daemon or a PACS, and stops it after the test."""
    with ExitStack() as stack:

        def start(server):
            stack.callback(server.stop)
            return server.start()

        yield start


@pytest.fixture
def pacs(running):
    return running(Pacs())


@pytest.fixture
def serve(running, tmp_path):
    return lambda **settings: running(Daemon(tmp_path, **settings))


@pytest.fixture(scope="session")
def postgres():
    server = Postgres().start()
    yield server
    server.stop()


@pytest.fixture(params=["sqlite", "postgresql"])
def new_database(request, tmp_path):
    if request.param == "sqlite":
        numbers = itertools.count()
        return lambda: Database(tmp_path / f"queue{next(numbers)}")
    return lambda: Database(request.getfixturevalue("postgres").new_database())


@pytest.fixture
def database(new_database):
    database = new_database()
    yield database
    database.close()
