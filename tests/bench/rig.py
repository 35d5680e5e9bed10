"""A rig for one benchmark, and the table that all of them print."""

import contextlib
import os
import pathlib
import statistics
import subprocess
import tempfile
import time

ROOT = pathlib.Path(__file__).resolve().parents[2]
BUILD = pathlib.Path(os.environ.setdefault("BUILD", str(ROOT / "build")))
RIG = ROOT / "tests/rig/rig"


class Cluster:
    def __init__(self, folder):
        self.folder = pathlib.Path(folder)
        self.env = dict(os.environ, RIG=folder, OMPI_ALLOW_RUN_AS_ROOT="1", OMPI_ALLOW_RUN_AS_ROOT_CONFIRM="1")
        self.helper = self.folder / "build/comm-tune"
        self.shell = None

    def fault(self, code):
        subprocess.run(["bash", "-ec", f'on() {{ {RIG} on "$@"; }}; . {ROOT}/tests/rig/faults.bash; {code}'],
                       env=self.env, check=True)

    def plugstack(self, arguments):
        """None takes the plugin out."""
        line = "" if arguments is None else f"required {self.folder}/build/comm_tune.so {arguments}\n"
        (self.folder / "plugstack.conf").write_text(line)

    def run(self, command, plugin="", status=0):
        """Returns the seconds and the output. One shell stays on the head node, so that entering it is not timed."""
        if not self.shell:
            self.shell = subprocess.Popen([RIG, "on", "head", "bash"], env=self.env, cwd=self.folder, text=True,
                                          stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.plugstack(plugin)
        self.ask("while [ -n \"$(squeue -h)\" ]; do sleep 0.01; done")
        start = time.perf_counter()
        ended, output = self.ask(f"{command} </dev/null 2>&1")
        seconds = time.perf_counter() - start
        if ended != status:
            raise SystemExit(f"{command} ended with {ended}:\n{output}")
        return seconds, output

    def ask(self, command):
        self.shell.stdin.write(f"{command}; printf '\\nended %d\\n' $?\n")
        self.shell.stdin.flush()
        lines = []
        for line in self.shell.stdout:
            if line.startswith("ended "):
                return int(line.split()[1]), "".join(lines)
            lines.append(line)
        raise SystemExit("the rig has ended")


@contextlib.contextmanager
def cluster(nodes, fault=None, conf=""):
    rig = Cluster(tempfile.mkdtemp(prefix="comm-tune-bench.", dir="/tmp"))
    try:
        subprocess.run([RIG, "up", str(nodes)], env=dict(rig.env, RIG_CONF=conf.format(rig=rig.folder)), check=True)
        if fault:
            rig.fault(fault)
        yield rig
    finally:
        if rig.shell:
            rig.shell.stdin.close()
        subprocess.run([RIG, "down"], env=rig.env, check=True)


def medians(rounds, *measures):
    """Takes the measures in turn, starting with another each round, so that drift hits all alike."""
    results = [[] for _ in measures]
    for turn in range(rounds):
        for offset in range(len(measures)):
            index = (turn + offset) % len(measures)
            results[index].append(measures[index]())
    return [statistics.median(values) for values in results]


def row(measure, value, unit, target, basis="", at_least=False):
    met = value >= target if at_least else value <= target
    goal = f"{'>=' if at_least else '<='} {target:g}{unit}"
    print(f"{measure:<52} {value:>8.2f}{unit:<3} {goal:<11} {'met' if met else 'MISSED':<7}{basis}", flush=True)


def ratio_row(measure, tuned, stock, target):
    row(measure, tuned / stock, "x", target, f"{tuned * 1000:.1f} ms, stock {stock * 1000:.1f} ms")
