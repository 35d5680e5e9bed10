"""Many nodes: real slurmds on one machine, and simulated agents beyond that."""

import shutil
import statistics
import subprocess

from rig import BUILD, cluster, ratio_row, row


def compare(rig, measure, arguments, rounds, target):
    stock, tuned = rig.launches(rounds, arguments)
    ratio_row(measure, tuned, stock, target)


def sixteen_nodes():
    with cluster(16) as rig:
        compare(rig, "srun true on 16 nodes of 4 tasks", "-N16 -n64 true", 41, 1.25)


def mpi_hello():
    with cluster(2) as rig:
        shutil.copy(BUILD / "tests/exchange", rig.folder)
        compare(rig, "an MPI hello on 2 nodes of 2 tasks", "-N2 -n4 --mpi=pmix ./exchange 0", 101, 1.05)


def blocked_pair():
    with cluster(64) as rig:
        for other, pair in ((13, "a sampled pair"), (40, "another pair")):
            rig.fault(f"drop n5 'ip saddr 10.78.0.{other}'")
            seconds, output = rig.run("srun -N64 --comm-tune true")
            if f"n{other} " in output:
                row(f"64 slurmds, {pair} blocked: repaired", seconds, " s", 5,
                    f"stock {rig.run('srun -N64 true', plugin=None)[0]:.2f} s")
            else:
                print(f"64 slurmds, {pair} blocked: missed, since n5 probes only the nodes 1, 2, 4... places away")
            rig.fault("on n5 nft flush ruleset")


def simulate(nodes, down=0):
    """Returns the coordinator's CPU seconds and peak megabytes, its kilobytes of traffic a node, and its message."""
    done = subprocess.run([BUILD / "tests/simulated_agents", BUILD / "comm-tune", str(nodes), str(down)],
                          check=True, text=True, capture_output=True)
    verdict, seconds, kilobytes, received, sent = done.stdout.split()
    if verdict != ("stop" if down else "plan"):
        raise SystemExit(f"{nodes} simulated nodes ended with {verdict}:\n{done.stderr}")
    return float(seconds), int(kilobytes) / 1024, (int(received) + int(sent)) / nodes / 1000, done.stderr


def simulated():
    runs = [(*simulate(4096)[:3], *simulate(410)[:2]) for _ in range(7)]
    seconds, megabytes, traffic, small_seconds, small_megabytes = map(statistics.median, zip(*runs))
    row("the coordinator's CPU time, 4,096 simulated nodes", seconds, " s", 0.7, f"{traffic:.0f} kB of traffic a node")
    row("its peak memory", megabytes, " MB", 256)
    row("ten times the nodes: time", seconds / small_seconds, "x", 15, f"410 nodes {small_seconds:.3f} s")
    row("ten times the nodes: memory", megabytes / small_megabytes, "x", 15, f"410 nodes {small_megabytes:.1f} MB")
    seconds, _, _, message = simulate(4096, 1000)
    row("lines for a fault on 1,000 of those nodes", len(message.splitlines()), "", 20, f"{seconds:.2f} s of CPU")


BENCHMARKS = (sixteen_nodes, mpi_hello, blocked_pair, simulated)
