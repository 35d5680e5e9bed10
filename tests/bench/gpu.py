"""The targets that need a real GPU. Two rig nodes share it."""

import glob
import json
import os
import re

from rig import BUILD, ROOT, cluster, medians, row

STEP = "-N2 --gres=gpu:1 --mpi=pmix"


def figure(rig, command, pattern):
    return max(map(float, re.findall(pattern, rig.run(command)[1])))


def gpu_cluster(fault):
    os.environ["RIG_GPUS"] = sorted(glob.glob("/dev/nvidia[0-9]*"))[0]
    return cluster(2, fault)


def gpu_launch():
    with gpu_cluster(None) as rig:
        for nodes, target_ms in (2, 15), (1, 8):
            stock, tuned = rig.launches(100, f"-N{nodes} --gres=gpu:1 true")
            row(f"added to srun -N{nodes} --gres=gpu:1 true", (tuned - stock) * 1000, " ms", target_ms,
                f"{tuned.in_ms()}, stock {stock.in_ms()}")


def gpu_watcher():
    python = os.environ.get("GPU_PYTHON", "python3")
    job = f"srun --comm-tune=torch,watch=5 -N2 --gres=gpu:1 {python} {ROOT}/tests/programs/stall.py healthy 1 10"
    memory = "cat /proc/$(pgrep -n -f 'comm-tune agent$')/smaps_rollup"
    with gpu_cluster(None) as rig:
        output = rig.run(f"({job} | (grep -m1 ^struck; sleep 5; {memory}; cat))")[1]
        resident, private = (int(re.search(rf"^{key}: +(\d+)", output, re.M)[1]) / 1024 for key in ("Rss", "Anonymous"))
        row("the watcher's memory beside NCCL", resident, " MB", 20, f"{private:.1f} MB of it anonymous")


def gpu():
    with gpu_cluster("fault_slow_management") as rig:
        def rate(launch):
            return figure(rig, f"{launch} {STEP} {BUILD}/examples/allreduce_mpi", r"(\d+) MB/s")

        def boot(mode):
            return figure(rig, f"srun --comm-tune {STEP} {BUILD}/tests/gpu_bootstrap {mode}", r"booted in (\S+) s")

        manual, plugin, launcher = medians(
            21, lambda: rate("NCCL_SOCKET_IFNAME=data0 srun"), lambda: rate("srun --comm-tune"),
            lambda: rate(f"{rig.helper} srun"))
        basis = f"manual {manual:.0f}, stock {rate('srun'):.0f}"
        for name, tuned in (("plugin", plugin), ("launcher", launcher)):
            row(f"NCCL under slow_management, {name}", tuned / manual, "x", 0.98, f"{tuned:.0f} MB/s, {basis}",
                at_least=True)

        manual, library = medians(7, lambda: boot("by-hand"), lambda: boot("library"))
        row("the library's bootstrap", library / manual, "x", 1.1, f"{library:.3f} s, manual {manual:.3f} s")

        producer = f"{rig.helper} srun -n1 -c8 --gres=gpu:1 {BUILD}/examples/producer"
        gain, = medians(3, lambda: figure(rig, producer, r"producer-ok .*: (\S+) times"))
        row("the producer and its four consumers", gain, "x", 4.5, "over the serial loop", at_least=True)


def bench_rate(rig, options="on"):
    line = f"{rig.helper} bench --json --tune={options} --collective all-reduce -b 64M -e 64M -n 20 -- -N2 --gres=gpu:1"
    return json.loads(rig.run(f"({line} 2>/dev/null)")[1])["collectives"][0]["sizes"][0]["in_place"]["busbw"]


def gpu_agreement():
    python = os.environ.get("GPU_PYTHON", "python3")
    torch = f"srun --comm-tune=torch -N2 --gres=gpu:1 {python} {ROOT}/tests/programs/torch_all_reduce.py"
    with gpu_cluster("fault_slow_management") as rig:
        ours, theirs = medians(9, lambda: bench_rate(rig), lambda: figure(rig, torch, r"(\S+) GB/s"))
        row("bench's distance from PyTorch's all-reduce", 100 * abs(ours / theirs - 1), "%", 5,
            f"{ours:.3f} GB/s, PyTorch {theirs:.3f}")


def sweep_under(fault):
    with gpu_cluster(f"fault_{fault}") as rig:
        profile = rig.folder / "swept.conf"
        sweep = f"{rig.helper} bench --sweep --budget 150 --save {profile} -- -N2 --gres=gpu:1"
        print(f"a sweep under {fault}:", rig.run(f"({sweep} 2>/dev/null)")[1].strip(), sep="\n")
        if profile.exists():
            usual, tuned = medians(3, lambda: bench_rate(rig), lambda: bench_rate(rig, f"profile={profile}"))
            row("its profile, in fresh jobs", tuned / usual, "x", 1, f"{tuned:.3f} GB/s, without {usual:.3f}",
                at_least=True)


def gpu_sweep():
    sweep_under("slow_management")
    sweep_under("capped_streams")


BENCHMARKS = (gpu_launch, gpu_watcher, gpu, gpu_agreement, gpu_sweep)
