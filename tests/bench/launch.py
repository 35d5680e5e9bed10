"""What a launch costs, beside plain srun."""

import re
import shutil

from rig import BUILD, cluster, medians, ratio_row, row


def healthy():
    with cluster(2) as rig:
        stock, tuned = rig.launches(200, "-N2 true")
        ratio_row("srun -N2 true, a job's first step", tuned, stock, 1.2)
        rig.allocate("-N2")
        stock, tuned = rig.launches(200, "-N2 true")
        ratio_row("the same as a later step", tuned, stock, 1.15)

        real = rig.helper.rename(rig.helper.with_name("real"))
        rig.helper.write_text(f'#!/bin/sh\nexec /usr/bin/time -f %M -a -o {rig.folder}/peak-$1 {real} "$@"\n')
        rig.helper.chmod(0o755)
        rig.run("srun -N2 --comm-tune true")
        row("the agent's peak memory", max(map(int, (rig.folder / "peak-agent").read_text().split())) / 1024, " MB", 16)


def one_node():
    with cluster(2) as rig:
        stock, tuned, by_default = rig.launches(200, "-N1 true", "default=repair")
        ratio_row("srun -N1 true", tuned, stock, 1.08)
        ratio_row("the same under default=repair", by_default, stock, 1.08)


def plugin_off():
    """Slurm loads a plugin in srun and in each slurmstepd, so one that does nothing has a cost too."""
    with cluster(2) as rig:
        plugins = None, None, "", BUILD / "tests/site_options.so"
        stock, again, off, other = medians(
            400, *(lambda plugin=plugin: rig.run("srun -N2 true", plugin)[0] for plugin in plugins))
        low, high = again.ratio_range(stock)
        noise = round(max(high, 1 / low), 3)
        ratio_row("srun -N2 true, with the plugin loaded but off", off, stock, noise)
        ratio_row("the same, against a plugin that only adds options", off, other, noise)


def repairs():
    for fault in ("same_docker_address", "island_bridge", "mtu_black_hole", "data_firewalled", "slow_management"):
        with cluster(2, f"fault_{fault}") as rig:
            stock, tuned = medians(
                7, lambda: rig.run("srun -N2 true", plugin=None)[0], lambda: rig.run("srun -N2 --comm-tune true")[0])
            row(f"added by a repair of {fault}", tuned - stock, " s", 1)


def stop():
    with cluster(2, "fault_only_slurm_ports_open") as rig:
        shutil.copy(BUILD / "tests/exchange", rig.folder)
        seconds, = medians(3, lambda: rig.run("srun -N2 --comm-tune --mpi=pmix ./exchange", status=69)[0])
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


BENCHMARKS = (healthy, one_node, plugin_off, repairs, stop, throughput)
