"""A real PostgreSQL server on loopback."""

import itertools
import os
import shutil
import tempfile
from pathlib import Path

import psycopg
import pytest
from tests.rig.ports import free_ports
from tests.rig.programs import run


class Postgres:
    def __init__(self):
        found = sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"))
        if not (control := found[-1] if found else shutil.which("pg_ctl")):
            pytest.skip("PostgreSQL is not installed; .ci/run names its package")
        self._control, self._numbers = control, itertools.count()
        self._folder, (self.port,) = Path(tempfile.mkdtemp()), free_ports(1)
        # PostgreSQL will not run as root.
        self._as = []
        if os.geteuid() == 0 and Path("/proc/self/uid_map").read_text().split()[2] == "1":
            self._as = ["unshare", "--user", "--map-user=1", "--map-group=1"]
        elif os.geteuid() == 0:
            shutil.chown(self._folder, "nobody")
            self._as = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]
        self._run("init", "-o", "--username=fundusd --auth=trust --encoding=UTF8 --no-sync")

    def _run(self, *arguments):
        data, log = self._folder / "data", self._folder / "log"
        run(*self._as, self._control, "-D", data, "-l", log, *arguments, cwd=self._folder)

    def start(self):
        # fundusd must overrule this last setting.
        options = (
            "-c unix_socket_directories= -c listen_addresses=127.0.0.1 -c synchronous_commit=off"
        )
        self._run("start", "-o", f"-p {self.port} {options}")
        return self

    def crash(self):
        self._run("stop", "--mode", "immediate")

    def stop(self):
        self.crash()
        shutil.rmtree(self._folder)

    def new_database(self):
        """Its URL."""
        server, name = f"postgresql://fundusd@127.0.0.1:{self.port}", f"queue{next(self._numbers)}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{server}/{name}"
