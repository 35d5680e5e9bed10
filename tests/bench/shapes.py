"""MPI's and Gloo's throughput with comm-tune and without, on each network shape. SHAPES picks some by name."""

import functools
import math
import os
import re
import shutil

from rig import BUILD, ROOT, cluster, medians, row

SHAPES = """healthy eight_equal_networks two_nics_in_one_subnet slow_management slower_second_network lossy_data
    same_docker_address island_bridge empty_variable pinned_name_missing mtu_black_hole data_firewalled dead_switch_port
    own_name_is_loopback virtual_ip virtual_ip_with_a_way_out blocked_second_subnet ring_of_three
    only_slurm_ports_open""".split()
THREE_NODES = ("lossy_data", "dead_switch_port", "ring_of_three")
VARIABLES = {
    "empty_variable": "OMPI_MCA_btl_tcp_if_include= NCCL_SOCKET_IFNAME=",
    "pinned_name_missing": "OMPI_MCA_btl_tcp_if_include=data0 NCCL_SOCKET_IFNAME=data0",
}


def rate(rig, launch, program):
    """In MB/s; 0 for a job that fails or hangs."""
    found = re.search(r"-ok .*?(\S+) MB/s", rig.run(f"({launch} {program}; true)")[1])
    return float(found[1]) if found else 0


def compare(rig, measure, srun, program, rounds):
    stock, tuned = medians(rounds, functools.partial(rate, rig, srun, program),
                           functools.partial(rate, rig, f"{srun} --comm-tune", program))
    if stock:
        low, high = tuned.ratio_range(stock) if all(stock.samples) else (0, math.inf)
        row(measure, tuned / stock, "x", 0.98, f"{low:.2f}x to {high:.2f}x; {tuned:.0f} MB/s, stock {stock:.0f}",
            at_least=True)
    else:
        print(f"{measure}: mostly fails without comm-tune; {tuned:.0f} MB/s with it")


def shape_rows(shape):
    nodes = 3 if shape in THREE_NODES else 2
    srun = f"{VARIABLES.get(shape, '')} timeout 30 srun -N{nodes} --kill-on-bad-exit"
    mpi, gloo = f"{srun} --mpi=pmix", f"/usr/bin/python3 {ROOT}/tests/programs/gloo_all_reduce.py"
    with cluster(nodes, f"fault_{shape}") as rig:
        shutil.copy(BUILD / "tests/exchange", rig.folder)
        stock = rate(rig, mpi, "./exchange 10 5")
        if stock:
            compare(rig, f"MPI under {shape}", mpi, f"./exchange {max(int(stock / 4), 10)} 5", 15)
        else:
            print(f"MPI under {shape}: fails without comm-tune")
        if rate(rig, srun, gloo):
            compare(rig, f"Gloo under {shape}", srun, gloo, 21)
        else:
            print(f"Gloo under {shape}: fails without comm-tune")


def shapes():
    for shape in os.environ.get("SHAPES", "").split() or SHAPES:
        shape_rows(shape)


BENCHMARKS = (shapes,)
