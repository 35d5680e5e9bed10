"""The targets that need a real GPU. Two rig nodes share it."""

import glob
import os
import re

from rig import BUILD, cluster, medians, row

STEP = "-N2 --gres=gpu:1 --mpi=pmix"


def figure(rig, command, pattern):
    return max(map(float, re.findall(pattern, rig.run(command)[1])))


def gpu():
    os.environ["RIG_GPUS"] = sorted(glob.glob("/dev/nvidia[0-9]*"))[0]
    with cluster(2, "fault_slow_management") as rig:
        def rate(launch):
            return figure(rig, f"{launch} {STEP} {BUILD}/examples/allreduce_mpi", r"(\d+) MB/s")

        def boot(mode):
            return figure(rig, f"srun --comm-tune {STEP} {BUILD}/tests/gpu_bootstrap {mode}", r"booted in (\S+) s")

        by_hand, plugin, launcher = medians(
            21, lambda: rate("NCCL_SOCKET_IFNAME=data0 srun"), lambda: rate("srun --comm-tune"),
            lambda: rate(f"{rig.helper} srun"))
        basis = f"by hand {by_hand:.0f}, stock {rate('srun'):.0f}"
        for name, tuned in (("plugin", plugin), ("launcher", launcher)):
            row(f"NCCL under slow_management, {name}", tuned / by_hand, "x", 0.98, f"{tuned:.0f} MB/s, {basis}",
                at_least=True)

        by_hand, library = medians(7, lambda: boot("by-hand"), lambda: boot("library"))
        row("the library's bootstrap", library / by_hand, "x", 1.1, f"{library:.3f} s, by hand {by_hand:.3f} s")

        producer = f"{rig.helper} srun -n1 -c8 --gres=gpu:1 {BUILD}/examples/producer"
        gain, = medians(3, lambda: figure(rig, producer, r"producer-ok .*: (\S+) times"))
        row("the producer and its four consumers", gain, "x", 4.5, "over the serial loop", at_least=True)
