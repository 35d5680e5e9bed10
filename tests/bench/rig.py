"""A rig for one benchmark, and the table that all of them print."""

import contextlib
import os
import pathlib
import random
import re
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
        self.job = None

    def fault(self, code):
        subprocess.run(["bash", "-ec", f'on() {{ {RIG} on "$@"; }}; . {ROOT}/tests/rig/faults.bash; {code}'],
                       env=self.env, check=True)

    def plugstack(self, arguments):
        """None takes the plugin out, and a path puts another in its place."""
        plugin = arguments if isinstance(arguments, pathlib.Path) else f"{self.folder}/build/comm_tune.so {arguments}"
        line = "" if arguments is None else f"required {plugin}\n"
        (self.folder / "plugstack.conf").write_text(line)

    def run(self, command, plugin="", status=0):
        """Returns the seconds and the output. One shell stays on the head node, so that entering it is not timed."""
        if not self.shell:
            self.shell = subprocess.Popen([RIG, "on", "head", "bash"], env=self.env, cwd=self.folder, text=True,
                                          stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.plugstack(plugin)
        self.ask(f'while [ -n "$(squeue -h {"--steps" if self.job else ""})" ]; do sleep 0.01; done')
        start = time.perf_counter()
        ended, output = self.ask(f"{command} </dev/null 2>&1")
        seconds = time.perf_counter() - start
        if ended != status:
            raise SystemExit(f"{command} ended with {ended}:\n{output}")
        return seconds, output

    def allocate(self, arguments):
        """Every later srun is a step of this job."""
        self.job = re.search(r"allocation (\d+)", self.run(f"salloc --no-shell {arguments}")[1])[1]
        self.ask(f"export SLURM_JOB_ID={self.job}")

    def launches(self, rounds, arguments, *plugins):
        """The times of an srun without the plugin, with --comm-tune, and under each of the plugin's argument lists."""
        variants = [("", None), ("--comm-tune", ""), *(("", plugin) for plugin in plugins)]
        return medians(rounds, *(lambda flag=flag, plugin=plugin: self.run(f"srun {flag} {arguments}", plugin)[0]
                                 for flag, plugin in variants))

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


class Median(float):
    """It keeps its samples, for the spread."""

    def __new__(cls, samples):
        median = super().__new__(cls, statistics.median(samples))
        median.samples = samples
        return median

    def in_ms(self):
        low, _, high = statistics.quantiles(self.samples)
        return f"{self * 1000:.1f} ms ({low * 1000:.1f} to {high * 1000:.1f})"

    def ratio_range(self, stock):
        """The 95% confidence interval of the ratio of the two medians, from resampling the rounds."""
        rounds = list(zip(self.samples, stock.samples))
        draws = (zip(*random.choices(rounds, k=len(rounds))) for _ in range(1000))
        ratios = sorted(statistics.median(own) / statistics.median(other) for own, other in draws)
        return ratios[25], ratios[-26]


def medians(rounds, *measures):
    """Takes the measures in turn, starting with another each round, so that drift hits all alike."""
    results = [[] for _ in measures]
    for turn in range(rounds):
        for offset in range(len(measures)):
            index = (turn + offset) % len(measures)
            results[index].append(measures[index]())
    return [Median(values) for values in results]


def row(measure, value, unit, target, basis="", at_least=False):
    met = value >= target if at_least else value <= target
    goal = f"{'>=' if at_least else '<='} {target:g}{unit}"
    print(f"{measure:<52} {value:>8.2f}{unit:<3} {goal:<11} {'met' if met else 'MISSED':<7}{basis}", flush=True)


def ratio_row(measure, tuned, stock, target):
    """Each time comes with its quartiles."""
    low, high = tuned.ratio_range(stock)
    row(measure, tuned / stock, "x", target, f"{low:.2f}x to {high:.2f}x; {tuned.in_ms()}, stock {stock.in_ms()}")
