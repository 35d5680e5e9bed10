"""What planning costs."""

import os
import pathlib
import subprocess
import time

from rig import BUILD, medians, row


def seconds(*command):
    start = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def plan():
    files = list(pathlib.Path(os.environ.get("COMM_TUNE_TOPOLOGIES", "/nonexistent")).glob("*.xml"))
    if not files:
        print("plan for 256 tasks: skipped, since COMM_TUNE_TOPOLOGIES names no folder of topologies")
        return
    largest = max(files, key=lambda file: file.stat().st_size)
    planning, starting = medians(
        30, lambda: seconds(BUILD / "comm-tune", "plan", "--json", "--ntasks", "256", "--topology", largest),
        lambda: seconds(BUILD / "comm-tune", "--version"))
    row("plan for 256 tasks on the largest topology", planning * 1000, " ms", 50, f"--version {starting * 1000:.1f} ms")


def deciding():
    def milliseconds(nodes):
        return float(subprocess.check_output([BUILD / "tests/plan_bench", str(nodes)]))

    large, small = medians(9, lambda: milliseconds(1024), lambda: milliseconds(128))
    row("deciding for 1,024 constructed nodes of 8 rails", large, " ms", 100, f"128 nodes {small:.1f} ms")
