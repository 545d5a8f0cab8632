"""This checkout beside the last release, each in a process of its own. It needs the repository's history."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.measuring import no_slower

VERSION, COMMIT = "0.1.0", "4020258"
ROOT = Path(__file__).parents[1]
TURNS, LONG_TURNS = 7, 3
"""The turns of each version, and those of a job that takes over `LONG` seconds."""
LONG = 5
NOISE = 1.05
"""The ratio up to which two versions count as equally fast."""


def _start(source, folder):
    """A process that runs the jobs with the gpusel under `source`."""
    path = os.pathsep.join(map(str, [source, source / "kernels", ROOT]))
    command = [sys.executable, "-m", "benchmarks.release_jobs"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    return subprocess.Popen(command, cwd=folder, env=os.environ | {"PYTHONPATH": path}, **pipes)


def _ask(process, order):
    print(order, file=process.stdin)
    return process.stdout.readline().strip()


def beside(source):
    """A row for each job. The two processes take turns, and one waits while the other works."""
    with (
        tempfile.TemporaryDirectory() as folder,
        _start(ROOT, folder) as ours,
        _start(source, folder) as theirs,
    ):
        while (job := _ask(ours, "next")) and _ask(theirs, "next"):
            turns = []
            while len(turns) < (LONG_TURNS if turns and min(turns[-1]) > LONG else TURNS):
                turns.append([float(_ask(side, "time")) for side in (ours, theirs)])
            yield no_slower(job, VERSION, NOISE, *map(min, zip(*turns, strict=True)))
    assert not ours.returncode and not theirs.returncode


def release():
    """Beside version 0.1.0, on the jobs of its own benchmarks"""
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", COMMIT, "gpusel", "kernels"], cwd=ROOT)
        subprocess.run(["tar", "x"], input=archive, cwd=folder, check=True)
        yield from beside(Path(folder))
