"""Cameras, a daemon and a PACS, with faults striking all three."""

import itertools
import random
import resource
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest
from tests.campaign import accounts, faults
from tests.campaign.stories import KINDS, story
from tests.rig import camera
from tests.rig.daemon import SABOTEUR, Daemon
from tests.rig.pacs import Pacs
from tests.rig.programs import small_disk, until

_CAMERAS = 3


def _faketime(clock):
    libraries = [*Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1")]
    if not libraries:
        pytest.skip("libfaketime is not installed; .ci/run names its package")
    clock.write_text("+0")
    return {
        "LD_PRELOAD": str(libraries[0]),
        "FAKETIME_TIMESTAMP_FILE": str(clock),
        "FAKETIME_CACHE_DURATION": "1",
        "FAKETIME_DONT_FAKE_MONOTONIC": "1",
        "FAKETIME_DISABLE_SHM": "1",
        # With it on, every wait for the interpreter's lock spins.
        "FAKETIME_FORCE_MONOTONIC_FIX": "0",
        "NO_FAKE_STAT": "1",
    }


class Site:
    def __init__(self, folder, disk, photographs, seed):
        self.folder, self.disk, self.clock = folder, disk, folder / "clock"
        self.random = random.Random(seed)
        self.lock_seconds = (1, 2, 12) if photographs > 1000 else (2,)
        self.pacs = Pacs()
        self.daemon = Daemon(
            folder,
            environment=SABOTEUR | _faketime(self.clock),
        )
        self.configure("pacs")
        odd = [*KINDS * max(2, photographs // 60), "CRASH", "HANG"]
        self.kinds = odd + ["plain"] * (photographs - len(odd))
        self.random.shuffle(self.kinds)
        self.acknowledged, self.answers = {}, Counter()
        self.allowed, self._numbers, self._over = 0, itertools.count(), threading.Event()

    def configure(self, destination):
        """Only CAMERA0 keeps what it sends."""
        titles = "CAMERA", *(f"CAMERA{n}" for n in range(_CAMERAS))
        self.daemon.configure(
            storage={"directory": str(self.disk / "state"), "reserve_mb": 8},
            analysis={"workers": 2, "time_limit_seconds": 4},
            senders=[{"ae_title": title, "archive": title == "CAMERA0"} for title in titles],
            destinations=[
                self.pacs.destination(name=destination, timeout_seconds=2, senders="all")
            ],
        )

    def send(self, file, name):
        """Tries until the file is acknowledged."""
        while not self._over.is_set():
            (status,) = camera.store(self.daemon.port, file, ae_title=name)
            self.answers["none" if status is None else f"{status:04X}"] += 1
            if status == 0:
                return
            time.sleep(0.2)

    def run_camera(self, name):
        """Sends as far as it is allowed."""
        while (number := next(self._numbers)) < len(self.kinds):
            while number >= self.allowed:
                if self._over.wait(0.01):
                    return
            shots = story(number, self.kinds[number])
            for shot in shots:
                self.send(camera.save(shot.content, self.folder / f"{name}.dcm"), name)
            self.acknowledged[number] = shots

    def strike(self, plan, last):
        """Spread the faults evenly over the photographs up to number `last`."""
        first = self.allowed
        for count, fault in enumerate(plan, 1):
            until(lambda: len(self.acknowledged) >= min(self.allowed, len(self.kinds)), 300)
            until(lambda: len(self.daemon.jobs("queued")) < 30, 300)
            self.allowed = max(self.allowed, first + (last - first) * count // len(plan))
            fault(self)
            assert self.daemon.process.poll() is None, f"the daemon died of {fault.__name__}"
        until(lambda: len(self.acknowledged) >= last, 300)

    def megabytes(self):
        """Resident memory of the daemon, its receiver and its largest worker."""
        pages = [
            int(Path(f"/proc/{pid}/statm").read_text().split()[1])
            for pid in (self.daemon.process.pid, self.daemon.receiver(), *self.daemon.workers())
        ]
        return [
            round(count * resource.getpagesize() / 2**20) for count in (*pages[:2], max(pages[2:]))
        ]

    def end(self):
        self._over.set()
        self.daemon.stop()
        self.pacs.stop()


def run_campaign(folder, photographs, kills, seed=0):
    """Returns the figures, with `breaches` among them.

    A long campaign spares its last 3,000 photographs any kill, so that the same processes live
    long enough for a leak to show.
    """
    calm = 3000 if photographs >= 6000 else 0
    with (
        small_disk(folder / "disk", 96 + photographs // 7) as disk,
        ThreadPoolExecutor(_CAMERAS) as pool,
    ):
        site, memory = Site(folder, disk, photographs - calm, seed), {}
        site.kinds += ["plain"] * calm
        plan = [
            *itertools.islice(itertools.cycle(faults.KILLS), kills),
            *faults.OTHERS * max(1, kills // 50),
        ]
        site.random.shuffle(plan)
        try:
            site.pacs.start()
            site.daemon.start()
            cameras = [pool.submit(site.run_camera, f"CAMERA{n}") for n in range(_CAMERAS)]
            site.strike(plan, photographs - calm)
            gentle = [fault for fault in faults.OTHERS if fault not in faults.RESTARTS]
            for count in range(1000, calm + 1, 1000):
                site.strike(site.random.sample(gentle, 4), photographs - calm + count)
                site.daemon.settled(600)
                memory[count] = site.megabytes()
            for one in cameras:
                one.result()
            site.daemon.settled(120)
            faults.back_up_twice_at_once(site)
            # What a killed attempt left is swept at a start, and hourly.
            site.daemon.stop()
            site.daemon.start()
            with suppress(AssertionError):
                until(lambda: not site.daemon.stray_files(), 15)
            found = list(accounts.breaches(site.daemon, site.pacs, site.acknowledged))
        finally:
            site.end()
            site.daemon.database.close()
    if memory and any(
        late > 1.05 * early for early, late in zip(memory[1000], memory[calm], strict=True)
    ):
        found.append(f"memory grew: {memory}")
    found += [
        f"a camera was answered {status}" for status in set(site.answers) - {"0000", "A700", "none"}
    ]
    return {
        "photographs": len(site.acknowledged),
        "faults": dict(Counter(fault.__name__ for fault in plan)),
        "answers": dict(site.answers),
        "logged": accounts.events(site.daemon),
        "megabytes of daemon, receiver and worker, by photographs since the last kill": memory,
        "breaches": found,
    }
