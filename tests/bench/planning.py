"""What planning costs, and how the time grows up to the input limits."""
import functools
import json
import os
import pathlib
import subprocess
import tempfile
import time

from rig import BUILD, medians, row


def command_ms(*arguments, status=0, **variables):
    start = time.perf_counter()
    done = subprocess.run([BUILD / "comm-tune", *arguments], capture_output=True, text=True,
                          env=dict(os.environ, **variables))
    if done.returncode != status:
        raise SystemExit(f"comm-tune {arguments[0]} ended with {done.returncode}:\n{done.stderr[:1000]}")
    return (time.perf_counter() - start) * 1000


def planner_ms(*sizes):
    return float(subprocess.check_output([BUILD / "tests/plan_bench", *map(str, sizes)]))


def plan():
    files = list(pathlib.Path(os.environ.get("COMM_TUNE_TOPOLOGIES", "/nonexistent")).glob("*.xml"))
    if not files:
        print("plan for 256 tasks: skipped, since COMM_TUNE_TOPOLOGIES names no folder of topologies")
        return
    largest = max(files, key=lambda file: file.stat().st_size)
    planning, starting = medians(30, lambda: command_ms("plan", "--json", "--ntasks", "256", "--topology", largest),
                                 lambda: command_ms("--version"))
    row("plan for 256 tasks on the largest topology", planning, " ms", 50, f"--version {starting:.1f} ms")


def planner():
    large, small = medians(9, lambda: planner_ms(1024), lambda: planner_ms(128))
    row("planning for 1,024 constructed nodes of 8 rails", large, " ms", 100, f"128 nodes {small:.1f} ms")


def growth_row(measure, milliseconds, largest, target):
    large, small = medians(5, lambda: milliseconds(largest), lambda: milliseconds(largest // 10))
    row(f"ten times the input: {measure}", large / small, "x", target, f"{large:.0f} ms, a tenth {small:.1f} ms")


def largest_inputs():
    """A linear algorithm must stay below 15x, and a quadratic one below 150x."""
    def settings(file, lines):
        file.write_text("\n" * lines)
        return command_ms("snapshot", OMPI_MCA_mca_base_param_files=file)

    def policy(file, count):
        name = "a" * 200
        file.write_text(f"profile={name}\n" * count + f"[profile {name}]\nA=1\n[profile b{name}]\n" + "A=1\n" * count)
        return command_ms("config", file)

    def long_line(file, length):
        file.write_text(f"[severity]\n{'a' * length}=error")
        return command_ms("config", file, status=1)

    def snapshot(file, ranges):
        gpu = {"kind": "amd", "pci": "0:0:0.0", "name": "", "cpus": "0" + ",0-4095" * ranges}
        file.write_text(json.dumps({"format": "comm-tune snapshot", "version": 1, "allowed_cpus": "0",
                                    "topology": {"cpus": [{}], "gpus": [gpu]}}))
        return command_ms("plan", "--ntasks", "1", "--topology", file)

    with tempfile.TemporaryDirectory() as folder:
        for measure, read, largest, target in (
                ("a settings file", settings, 1 << 20, 15), ("a policy line", long_line, 1000000, 15),
                ("a snapshot", snapshot, 1000000, 15), ("a policy's profiles", policy, 2047, 150)):
            growth_row(measure, functools.partial(read, pathlib.Path(folder, "input")), largest, target)
    growth_row("a node's addresses", functools.partial(planner_ms, 2), 4095, 150)


BENCHMARKS = (plan, planner, largest_inputs)
