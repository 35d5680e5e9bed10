"""What a launch costs, beside plain srun."""

import re
import shutil

from rig import BUILD, cluster, medians, ratio_row, row


def healthy():
    with cluster(2) as rig:
        stock, off, tuned = medians(
            200,
            lambda: rig.run("srun -N2 true", plugin=None)[0],
            lambda: rig.run("srun -N2 true")[0],
            lambda: rig.run("srun -N2 --comm-tune true")[0])
        ratio_row("srun -N2 true, healthy", tuned, stock, 1.6)
        ratio_row("the same, with the plugin loaded but off", off, stock, 1.01)

        real = rig.helper.rename(rig.helper.with_name("real"))
        rig.helper.write_text(f'#!/bin/sh\nexec /usr/bin/time -f %M -a -o {rig.folder}/peak-$1 {real} "$@"\n')
        rig.helper.chmod(0o755)
        rig.run("srun -N2 --comm-tune true")
        row("the agent's peak memory", max(map(int, (rig.folder / "peak-agent").read_text().split())) / 1024, " MB", 16)


def site_default():
    with cluster(2) as rig:
        stock, tuned = medians(
            200, lambda: rig.run("srun true", plugin=None)[0], lambda: rig.run("srun true", plugin="default=repair")[0])
        ratio_row("srun true on one node, under default=repair", tuned, stock, 1.25)


def repairs():
    for fault in ("same_docker_address", "island_bridge", "mtu_black_hole", "data_firewalled", "slow_management"):
        with cluster(2, f"fault_{fault}") as rig:
            stock, tuned = medians(
                7, lambda: rig.run("srun -N2 true", plugin=None)[0], lambda: rig.run("srun -N2 --comm-tune true")[0])
            row(f"added by a repair of {fault}", tuned - stock, " s", 1)


def stop():
    with cluster(2, "fault_only_slurm_ports_open") as rig:
        seconds, = medians(3, lambda: rig.run("srun -N2 --comm-tune true", status=69)[0])
        row("from launch to a stop", seconds, " s", 3)


def throughput():
    with cluster(2, "fault_slow_management") as rig:
        shutil.copy(BUILD / "tests/exchange", rig.folder)

        def rate(launch, rounds=400):
            return float(re.search(r"(\d+) MB/s", rig.run(f"{launch} -N2 --mpi=pmix ./exchange {rounds}")[1])[1])

        manual, tuned = medians(
            41, lambda: rate("OMPI_MCA_btl_tcp_if_include=data0 srun"), lambda: rate("srun --comm-tune"))
        row("throughput under slow_management", tuned / manual, "x", 0.98,
            f"{tuned:.0f} MB/s, manual {manual:.0f}, stock {rate('srun', 10):.0f}", at_least=True)


BENCHMARKS = (healthy, site_default, repairs, stop, throughput)
