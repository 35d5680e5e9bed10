"""comm-tune stats on a large log, beside awk splitting the same lines."""

import json
import pathlib
import random
import statistics
import subprocess
import tempfile

from rig import BUILD, row

BLOCK = 100_000
NODES = 4096
BAD = ("node0017", "node2500")


def launch(generator, job):
    size = generator.choice((1, 1, 1, 1, 2, 2, 2, 4, 4, 8, 16, 64))
    first = generator.randrange(NODES - size)
    finding, pairs, variables = "-", "-", "would_set=- reason=-"
    passed = f"node[{first:04}-{first + size - 1:04}]" if size > 1 else "-"
    if generator.random() < 0.02:
        finding, passed = "network-fallback", "-"
        pairs = f"{finding}:node{generator.randrange(100, 2000):04}/{generator.choice(BAD)}"
        variables = 'would_set="NCCL_SOCKET_IFNAME==eno1 UCX_NET_DEVICES=eno1" reason="ib0 would fail or be slower"'
    return (f"job={job} step=0 uid={generator.randrange(1000, 1200)} verdict=untouched finding={finding} severity=info "
            f'nodes=- also=- message="no findings" event=launch time=1772359200 mode=observe by=site log=all '
            f"cost_ms={generator.randrange(5, 60)} pairs={pairs} ports=- passed={passed} extras=- {variables}")


def block():
    """All lines are comm-tune's, which is the slowest case, and one in a hundred is cut off."""
    generator = random.Random(1)
    lines = (f"2026-03-01T10:{job // 60 % 60:02}:{job % 60:02}.000000+00:00 login comm-tune[{job}]: "
             f"{launch(generator, job)}" for job in range(1, BLOCK + 1))
    return "".join((line[:200] if index % 100 == 0 else line) + "\n" for index, line in enumerate(lines))


def measure(*command):
    """Returns the CPU seconds, the peak megabytes and the output."""
    done = subprocess.run(["/usr/bin/time", "-f", "%U %S %M", *command], check=True, text=True, capture_output=True)
    user, system, kilobytes = map(float, done.stderr.split())
    return user + system, kilobytes / 1024, done.stdout


def stats():
    with tempfile.TemporaryDirectory() as folder:
        log = pathlib.Path(folder, "log")
        log.write_text(block())
        runs = []
        for _ in range(3):
            seconds, megabytes, output = measure(BUILD / "comm-tune", "stats", "--json", *[log] * 100)
            runs.append((seconds, megabytes, measure("awk", "{ fields += NF } END { print fields }", *[log] * 100)[0],
                         measure(BUILD / "comm-tune", "stats", "--json", *[log] * 10)[0]))
    result = json.loads(output)
    if sorted(each["nodes"][0] for each in result["suspects"]) != list(BAD) or result["lines"]["damaged"] != BLOCK:
        raise SystemExit(f"stats misread the log: {result['lines']}")
    seconds, megabytes, awk, tenth = map(statistics.median, zip(*runs))
    row("stats on ten million lines: speed", awk / seconds, "x", 0.25, f"{seconds:.1f} s of CPU, awk {awk:.1f} s",
        at_least=True)
    row("its peak memory", megabytes, " MB", 100)
    row("ten times the lines: time", seconds / tenth, "x", 12, f"a tenth {tenth:.2f} s")


BENCHMARKS = (stats,)
