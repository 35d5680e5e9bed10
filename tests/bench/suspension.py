"""How much longer than without comm-tune it takes to suspend, resume and cancel a job during its launch."""

import time

from rig import cluster, row

# The step's tasks: the program, or a task that still waits for its plan.
SHELL = """
tasks() { pgrep "$@" -P "$(pgrep -d, -x slurmstepd || echo 0)" -x 'sleep|comm-tune' >/dev/null; }
until_() { until eval "$1"; do sleep 0.01; done; }
true"""
ACTIONS = {
    "suspend": "scontrol suspend $job; until_ 'tasks -r T && ! tasks -r S,R'",
    "resume": "scontrol resume $job; until_ '! tasks -r T'",
    "cancel": "scancel $job; until_ '! tasks'",
}


def durations(rig, plugin):
    (rig.folder / "go").unlink(missing_ok=True)
    rig.run(SHELL, plugin)
    rig.ask("job=$(sbatch --parsable -N2 -o /dev/null --wrap 'srun sleep 600'); until_ tasks; sleep 0.3")
    seconds = {}
    for name, command in ACTIONS.items():
        start = time.perf_counter()
        rig.ask(command)
        seconds[name] = time.perf_counter() - start
    (rig.folder / "go").touch()
    rig.ask("until_ '[ -z \"$(squeue -h)\" ]'")
    return seconds


def compare(rig, phase):
    stock = durations(rig, None)
    for mode in ("observe", "repair"):
        tuned = durations(rig, f"default={mode} timeout=100")
        slowest = max(ACTIONS, key=lambda name: tuned[name] - stock[name])
        row(f"added to suspend, resume, cancel: {phase}, {mode}", tuned[slowest] - stock[slowest], " s", 1,
            f"{slowest}: {tuned[slowest]:.2f} s, stock {stock[slowest]:.2f} s")


def suspension():
    with cluster(2, conf="Prolog={rig}/prolog\nMessageTimeout=60") as rig:
        prolog = rig.folder / "prolog"
        prolog.write_text(f"#!/bin/sh\nwhile [ $SLURMD_NODENAME = n2 -a ! -e {rig.folder}/go ]; do sleep 0.1; done\n")
        prolog.chmod(0o755)
        compare(rig, "prolog")
    with cluster(2, "fault_only_slurm_ports_open") as rig:
        compare(rig, "probes")


BENCHMARKS = (suspension,)
