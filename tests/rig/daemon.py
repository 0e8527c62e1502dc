"""A real `fundusd serve`, in a process of its own."""

import itertools
import json
import os
import subprocess
import urllib.request
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from tests.rig import camera
from tests.rig.ports import free_ports
from tests.rig.programs import FUNDUSD, fundusd, is_alive, until

from fundus_db import queries
from fundus_db.database import Database
from fundusd.store.spool import Spool

SABOTEUR = {
    "PYTHONPATH": os.pathsep.join(
        [str(Path(__file__).parent / "saboteur"), os.environ.get("PYTHONPATH", "")]
    )
}


def toml(value):
    if isinstance(value, dict):
        return (
            "{"
            + ", ".join(f"{json.dumps(key)} = {toml(part)}" for key, part in value.items())
            + "}"
        )
    return f"[{', '.join(map(toml, value))}]" if isinstance(value, list) else json.dumps(value)


class Daemon:
    def __init__(self, folder, *, environment=(), wrapper=(), **settings):
        folder.mkdir(exist_ok=True)
        self.folder, self.config, self._log = folder, folder / "fundusd.toml", folder / "log"
        self.port, self.web = free_ports(2)
        self.environment, self.wrapper, self.process = dict(environment), wrapper, None
        self._numbers = itertools.count()
        self.configure(**settings)

    def configure(self, **settings):
        usual = {
            "listen": {"port": self.port},
            "web": {"port": self.web},
            "analysis": {"workers": 1},
            "storage": {"directory": "state"},
        }
        settings |= {name: section | settings.get(name, {}) for name, section in usual.items()}
        self.config.write_text(
            "".join(f"{name} = {toml(part)}\n" for name, part in settings.items())
        )
        self._url = settings["storage"].get("database")
        self.spool = Spool(self.folder / settings["storage"]["directory"])

    def start(self, wait=True):
        with self._log.open("ab") as log:
            start = log.tell()
            command = [*self.wrapper, *FUNDUSD, "serve", "--config", self.config]
            self.process = subprocess.Popen(command, stderr=log, env=os.environ | self.environment)
        if wait:
            until(
                lambda: (
                    b'"ready"' in self._log.read_bytes()[start:] or self.process.poll() is not None
                )
            )
            assert self.process.poll() is None, self.log
        return self

    def stop(self):
        if self.process and self.process.poll() is None:
            self.process.terminate()
            try:
                return self.process.wait(40)
            finally:
                self.process.kill()
        return None

    def kill(self):
        children = self.children()
        self.process.kill()
        self.process.wait()
        until(lambda: not any(map(is_alive, children)))

    def children(self):
        """The receiver, the workers, and the process that draws for the pages."""
        found = []
        for listing in Path(f"/proc/{self.process.pid}/task").glob("*/children"):
            with suppress(OSError):
                for pid in listing.read_text().split():
                    command = Path(f"/proc/{pid}/cmdline").read_bytes()
                    found += [int(pid)] * (b"spawn_main" in command)
        return found

    def receiver(self):
        """The child that holds the lock on its folder for arrivals, if there is one just now."""
        for pid in self.children():
            with suppress(OSError):
                for link in Path(f"/proc/{pid}/fd").iterdir():
                    with suppress(OSError):
                        if link.readlink().match("incoming/*/lock"):
                            return pid
        return None

    def workers(self):
        receiver = self.receiver()
        return [pid for pid in self.children() if pid != receiver]

    def peak_megabytes(self):
        """Of the daemon, the receiver, then each worker. Shared libraries count once for each."""
        pids = self.process.pid, self.receiver(), *self.workers()
        peaks = (Path(f"/proc/{one}/status").read_text().partition("VmHWM:")[2] for one in pids)
        return [int(peak.split()[0]) // 1024 for peak in peaks]

    @property
    def log(self):
        return self._log.read_text()

    def events(self):
        return [json.loads(line) for line in self.log.splitlines() if line.endswith("}")]

    @cached_property
    def database(self):
        return Database(self._url or self.spool.database)

    def jobs(self, *states):
        return list(queries.find(self.database, queries.Selection(states=states)))[::-1]

    def settled(self, seconds=60):
        """All jobs, once nothing is left to do."""
        until(
            lambda: (
                not any(
                    queries.find(
                        self.database,
                        queries.Selection(states=("queued", "running", "pending", "uncommitted")),
                        1,
                    )
                )
            ),
            seconds,
        )
        return self.jobs()

    def file(self, dataset):
        return camera.save(dataset, self.folder / "sent" / f"{next(self._numbers)}.dcm")

    def send(self, *datasets, ae_title="CAMERA"):
        return camera.store(self.port, *map(self.file, datasets), ae_title=ae_title)

    def command(self, *arguments, **options):
        return fundusd(*arguments, "--config", self.config, **options)

    def get(self, path):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://127.0.0.1:{self.web}{path}") as reply:
            return reply.read().decode()

    def stray_files(self):
        """Files that no row names."""
        results = queries.results_after(self.database, 0, 0)
        named = {job.file for job in self.jobs()} | {
            o["file"] for r in results for o in r.objects.values()
        }
        stored = *self.spool.photographs.glob("*/*"), *self.spool.results.glob("*/*")
        return {*map(self.spool.name, (*self.arriving(), *stored))} - named

    def arriving(self):
        return [path for path in self.spool.incoming.parent.glob("*/*") if path.name != "lock"]
