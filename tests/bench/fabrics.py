"""What a launch costs on simulated RDMA rails."""

import json

from rig import ROOT, cluster, medians, row

MACHINES = f". {ROOT}/tests/rig/fabric.bash; fabric_up 2; "


def launch(rig, rails, timeout=2):
    """A launch counts only if all its rails passed."""
    seconds, output = rig.run(f"srun -N2 --comm-tune=ignore=memlock,timeout={timeout},report=plan.json true")
    chosen = [rail for rail in json.loads((rig.folder / "plan.json").read_text())["rdma"]["rails"] if rail["chosen"]]
    if [rail["result"] for rail in chosen] != ["passed"] * rails:
        raise SystemExit(f"expected {rails} rails, and got {chosen}:\n{output}")
    return seconds


def rails():
    with cluster(2, MACHINES + "rails 1 1 400 1; rails 2 1 400 1") as one, \
            cluster(2, MACHINES + "machine_nd_h100_v5") as eight:
        single, full, patient = medians(
            100, lambda: launch(one, 1), lambda: launch(eight, 8), lambda: launch(eight, 8, timeout=60))
        row("srun -N2 true on eight rails, against one", full / single, "x", 1.2,
            f"{full * 1000:.1f} ms, one rail {single * 1000:.1f} ms")
        row("the same with timeout=60, against timeout=2", patient / full, "x", 1.05, f"{patient * 1000:.1f} ms")

        for rig in one, eight:
            for port in rig.folder.glob("sys-n*/class/infiniband/*/ports/1"):
                (port / "open_ms").write_text("10\n")
        single, full = medians(30, lambda: launch(one, 1), lambda: launch(eight, 8))
        row("eight against one, if an adapter opens in 10 ms", full / single, "x", 1.2,
            f"{full * 1000:.1f} ms, one rail {single * 1000:.1f} ms")


def other_ports():
    with cluster(2, MACHINES + "machine_nd_h100_v5") as plain:
        for machine in ("hgx_b200", "nd_a100_v4", "dgx_h100", "hgx_h100_rail_only"):
            with cluster(2, f"{MACHINES}machine_{machine}") as rig:
                usual, own = medians(15, lambda: launch(plain, 8), lambda: launch(rig, 8))
                row(f"added to eight rails on {machine}", own - usual, " s", 0.3)


BENCHMARKS = (rails, other_ports)
