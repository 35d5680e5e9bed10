"""How soon a watched job's fault is named, and what watching costs."""

import contextlib
import re
import shutil
import statistics
import subprocess
import time

from rig import BUILD, RIG, cluster, medians, row

AGENT = "$(pgrep -n -f 'comm-tune agent$')"


@contextlib.contextmanager
def stall_rig(nodes):
    with cluster(nodes) as rig:
        shutil.copy(BUILD / "tests/stall", rig.folder)
        yield rig


def read_until(job, pattern):
    for line in job.stdout:
        if match := re.search(pattern, line):
            return match
    raise SystemExit(f"the job ended before it printed {pattern}")


@contextlib.contextmanager
def struck_job(rig, options, arguments):
    """Gives the running job, and the time at which its rank went wrong."""
    rig.run("true")
    command = f"timeout 300 srun --comm-tune={options} --mpi=pmix --ntasks-per-node=1 {arguments}"
    with subprocess.Popen([RIG, "on", "head", *command.split()], env=rig.env, cwd=rig.folder, text=True,
                          stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as job:
        try:
            yield job, float(read_until(job, r"^struck (\S+)")[1])
        finally:
            rig.ask("scancel --user=$(id -un)")
            job.stdout.read()


def seconds_until(rig, finding, mode, fault=None, repair=None):
    with struck_job(rig, "watch=5,net=data0", f"-N3 ./stall {mode} 1") as (job, struck):
        if fault:
            time.sleep(2)
            struck = time.time()
            rig.fault(fault)
        report = read_until(job, "^comm-tune: .*")[0]
        seconds = time.time() - struck
        if repair:
            rig.fault(repair)
    if "n2" not in report or f"[{finding}]" not in report:
        raise SystemExit(f"expected {finding} on n2: {report}")
    return seconds


def hang_reports():
    helpers = f". {RIG.parent}/../cluster/hangs.bash; "
    with stall_rig(3) as rig:
        for measure, target, *case in (
                ("a dead rank", 2, "rank-died", "kill"),
                ("a stuck rank", 15, "rank-stuck", "sleep"),
                ("a stopped rank", 15, "rank-stopped", "stop"),
                ("a lost link", 15, "link-lost", "healthy", helpers + "unplug data-n2", helpers + "plug data-n2"),
                ("a lost node", 15, "node-lost", "healthy", helpers + "signal_node STOP n2",
                 helpers + "signal_node CONT n2")):
            times = [seconds_until(rig, *case) for _ in range(3)]
            row(f"watch=5 names {measure}", statistics.median(times), " s", target, f"at most {max(times):.1f} s")
        with struck_job(rig, "off", "-N3 ./stall sleep 1"):
            start = time.time()
            status, report = rig.ask(f"{rig.helper} why")
            if status != 1:
                raise SystemExit(f"why ended with {status}:\n{report}")
            row("why on a stuck job", time.time() - start, " s", 10)


def agent_use(rig):
    """Returns the CPU seconds of the agent with its threads and children, and its resident megabytes."""
    stat, *threads = rig.ask(f"cat /proc/{AGENT}/stat /proc/{AGENT}/task/*/schedstat")[1].strip().splitlines()
    fields = stat.split()
    return (sum(int(thread.split()[0]) for thread in threads) / 1e9 + (int(fields[15]) + int(fields[16])) / 100,
            int(fields[23]) * 4096 / 1e6)


def watcher_cost():
    with stall_rig(2) as rig:
        for options, mode, seconds in (("watch", "healthy", 60), ("watch=5", "healthy", 60), ("watch", "compute", 200)):
            with struck_job(rig, options, f"-N2 ./stall {mode}"):
                time.sleep(10)
                cpu, megabytes = agent_use(rig)
                time.sleep(seconds)
                later_cpu, later_megabytes = agent_use(rig)
            job = "communicates" if mode == "healthy" else "only computes"
            row(f"the watcher's CPU: {options}, a job that {job}", 100 * (later_cpu - cpu) / seconds, "%", 0.2)
            row("its memory", later_megabytes, " MB", 20, f"{megabytes:.2f} MB {seconds} s before")


def watched_slowdown():
    with cluster(2) as rig:
        shutil.copy(BUILD / "tests/exchange", rig.folder)

        def rate(options):
            output = rig.run(f"srun --comm-tune={options},net=data0 -N2 --mpi=pmix ./exchange 4000")[1]
            return float(re.search(r"(\d+) MB/s", output)[1])

        plain, watched, again = medians(21, lambda: rate("on"), lambda: rate("watch=5"), lambda: rate("on"))
        row("slowdown of an MPI exchange under watch=5", 100 * (plain / watched - 1), "%", 0.5,
            f"{watched:.0f} MB/s, unwatched {plain:.0f} and {again:.0f}")


def watched_simulated():
    done = subprocess.run([BUILD / "tests/simulated_agents", BUILD / "comm-tune", "4096", "0", "20"],
                          check=True, text=True, capture_output=True)
    percent, seconds, cpu = map(float, done.stdout.split()[1:4])
    _, report, _ = done.stderr.split("comm-tune: ")
    if not report.startswith("error: rank 32767 on n4096 has kept 32767 ranks waiting"):
        raise SystemExit(f"expected one report of rank 32767:\n{done.stderr}")
    row("the coordinator's CPU, watching 4,096 simulated nodes", percent, "%", 5)
    row("lines for one stuck rank of their 32,768", len(report.splitlines()), "", 20,
        f"after {seconds:.1f} s, with {cpu:.2f} s of CPU")


BENCHMARKS = (hang_reports, watcher_cost, watched_slowdown, watched_simulated)
