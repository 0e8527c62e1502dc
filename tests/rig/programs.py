"""Running fundusd and the other programs that tests need."""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

FUNDUSD = [sys.executable, "-m", "fundusd"]


def need(program):
    """Its path. pynetdicom installs scripts with the names of DCMTK's, and those are not meant."""
    for folder in [*os.get_exec_path(), "/usr/sbin"]:
        path = shutil.which(program, path=folder)
        if path and not (
            program.endswith(("scu", "scp")) and Path(path).read_bytes().startswith(b"#!")
        ):
            return path
    pytest.skip(f"{program} is not installed; .ci/run names its package")


def run(*command, check=True, **options):
    command = need(str(command[0])), *command[1:]
    done = subprocess.run(
        [*map(str, command)], capture_output=True, text=True, errors="replace", **options
    )
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done


def fundusd(*arguments, status=0, **options):
    done = run(*FUNDUSD, *arguments, check=False, **options)
    assert status is None or done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


def records(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def until(condition, seconds=60, pause=0.05):
    """Wait for a true value, and return it."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(pause)
    return value


def validation_errors(path):
    lines = run("dciodvfy", path, check=False).stderr.splitlines()
    assert lines, "dciodvfy did not recognise the object"
    return [line for line in lines if "Error" in line]


def process_stat(pid):
    """The fields of its stat file, from the state on."""
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


def is_alive(pid):
    try:
        return process_stat(pid)[0] != "Z"
    except OSError:
        return False


@contextmanager
def small_disk(folder, megabytes):
    folder.mkdir(exist_ok=True)
    mount = run("mount", "-t", "tmpfs", "-o", f"size={megabytes}m", "tmpfs", folder, check=False)
    if mount.returncode:
        pytest.skip("mounting a small file system needs root or user namespaces")
    try:
        yield folder
    finally:
        run("umount", "--lazy", folder)
