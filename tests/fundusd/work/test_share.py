"""Analysis keeps its share of the processor, by the kernel's own accounts."""

import os
import subprocess
import sys
from pathlib import Path

from tests.rig import camera
from tests.rig.programs import need, process_stat, until


def ticks(pid):
    return sum(map(int, process_stat(pid)[11:13]))


def test_a_worker_keeps_its_share_in_a_flood_beside_a_busy_program(serve):
    one_core = [need("taskset"), "--cpu-list", str(max(os.sched_getaffinity(0)))]
    daemon = serve(wrapper=one_core)
    (worker,) = daemon.workers()
    files = [daemon.file(camera.photograph()) for _ in range(100)]
    with subprocess.Popen([*one_core, sys.executable, "-c", "while True: pass"]) as busy:
        try:
            before = ticks(worker), ticks(busy.pid)
            assert camera.store(daemon.port, *files) == [0] * len(files)
            analysing, other = ticks(worker) - before[0], ticks(busy.pid) - before[1]
        finally:
            busy.kill()
    # Its niceness earns it half of what the other program gets, less its waits for the disk.
    assert analysing > other / 5
    threads = [int(one.name) for one in Path(f"/proc/{worker}/task").iterdir()]
    assert {*map(os.sched_getscheduler, threads)} == {os.SCHED_OTHER}
    assert until(lambda: daemon.jobs("done"))
