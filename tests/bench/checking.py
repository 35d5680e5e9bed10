"""How fast and how exact `comm-tune check` is."""

import json
import subprocess

from rig import RIG, cluster, medians, row


def check_speed():
    with cluster(16) as rig:
        seconds, stock = medians(
            3, lambda: rig.run(f"{rig.helper} check -- -N16", plugin=None)[0],
            lambda: rig.run("srun -N16 true", plugin=None)[0])
        row("check on 16 nodes and two networks", seconds, " s", 10, f"srun true {stock:.2f} s")


def iperf3_mbps(rig):
    with subprocess.Popen([RIG, "on", "n1", "iperf3", "--server", "--one-off", "--forceflush"], env=rig.env,
                          stdout=subprocess.PIPE) as server:
        server.stdout.readline()
        report = subprocess.check_output([RIG, "on", "n3", "iperf3", "-c", "10.78.0.1", "-t", "2", "--json"],
                                         env=rig.env)
        server.communicate()
    return json.loads(report)["end"]["sum_received"]["bits_per_second"] / 1e6


def check_rate():
    with cluster(4) as rig:
        for rate in ("50mbit", "1gbit"):
            rig.fault(f"throttle n3 data0 {rate}")
            report = json.loads(rig.run(f"{rig.helper} check --json -- -N4", plugin=None, status=1)[1])
            ours, theirs = report["suspects"][0]["mbps"], iperf3_mbps(rig)
            row(f"check's distance from iperf3 at {rate}", 100 * abs(ours / theirs - 1), "%", 10,
                f"{ours:.1f} Mb/s, iperf3 {theirs:.1f}")


BENCHMARKS = (check_speed, check_rate)
