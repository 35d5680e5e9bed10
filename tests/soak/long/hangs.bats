#!/usr/bin/env bats
# Seeded hangs, seeded healthy jobs, and hangs from public bug reports. CASES overrides the number of seeded cases.
# shellcheck disable=SC2154 # pick and start_job set them

load ../helpers
load ../../cluster/hangs

seeds() { seq $((1000 * ${SEED:-1})) $((1000 * ${SEED:-1} + ${CASES:-200} - 1)); }

# Sets $library, $NODES and $culprit. Rank N is on node N + 1, once the last job has released its nodes.
pick_job() { # SEED
    eventually has_no_jobs
    RANDOM=$1
    pick mpi torch && library=$picked
    NODES=$((2 + RANDOM % 7))
    culprit=$((RANDOM % NODES))
    pick plugin launcher && export VIA=$picked
}

@test "seeded hangs: the right rank is named, and never a wrong one as certain" {
    start_hang_rig 8
    right=0 total=0
    for seed in $(seeds); do
        pick_job "$seed"
        pick sleep:stuck spin:stuck stop:stopped kill:died segfault:died fail:died
        LIMIT=120 "${library}_job" a watch=3 "${picked%:*}" "$culprit"
        wait_for a '^comm-tune: ' 2>/dev/null || true
        named=$(grep -m1 '^comm-tune: ' a.out || true) total=$((total + 1))
        cancel a
        if [[ $named == "comm-tune: error: rank $culprit on n$((culprit + 1)) "*"[rank-${picked#*:}]" ]]; then
            right=$((right + 1))
        else
            tell "seed $seed, $library on $NODES nodes, $picked on rank $culprit: ${named:-no report}"
            [[ $named != *"error: rank"* || $named == *probably* || $named == *"error: rank $culprit "* ]] || fail "a wrong rank"
        fi
    done
    tell "the right rank in $right of $total hangs"
    ((100 * right >= 99 * total))
}

disturb() { # EVENT
    local job
    case $1 in
    suspend) job=$(job_id a) && slurm scontrol suspend "$job" && sleep 7 && slurm scontrol resume "$job" ;;
    flap) unplug "data-n$((culprit + 1))" && sleep 3 && plug "data-n$((culprit + 1))" ;;
    load) on head timeout 7 sh -c 'for _ in 1 2 3 4 5 6; do yes & done >/dev/null; wait' || true ;;
    debugger) on head "$PYTHON" -c 'import ctypes, sys, time
assert ctypes.CDLL(None).ptrace(16, int(sys.argv[1]), 0, 0) == 0  # PTRACE_ATTACH
time.sleep(8)
ctypes.CDLL(None).ptrace(17, int(sys.argv[1]), 0, 0)' "$(sed -n 's/^struck .* pid //p' a.out)" ;;
    esac
}

# Each pause is longer than `kill=` allows a stall to be, except for the link's.
@test "seeded healthy jobs: none is reported or ended" {
    needs_namespaces
    start_hang_rig 8
    events=(checkpoint compute idle suspend flap load debugger compile slow)
    total=0
    for seed in $(seeds); do
        pick_job "$seed"
        event=${events[seed % ${#events[@]}]}
        case $event in
        suspend | flap | load | debugger) job=(healthy "$culprit" 3) ;;
        slow) job=(slow "$culprit" 1) ;;
        *) job=("$event" "$culprit" 8) ;;
        esac
        LIMIT=180 "${library}_job" a kill=5 "${job[@]}"
        wait_for a ^struck
        disturb "$event"
        ran_in_silence a || fail "seed $seed: $library on $NODES nodes, $event on rank $culprit"
        total=$((total + 1))
    done
    tell "no report in $total healthy jobs"
}

# REPORT|LIBRARY|NODES|MODE CULPRIT|what `why` says of the job without comm-tune|what ends it under kill=
REPORTS=(
    'C-Star 644, a task is killed and srun waits|mpi|3|kill 1|rank 1 on n2 ended.*rank-died|rank 1 on n2 .*SIGKILL.*rank-died'
    'spd 552, cleaning up after an error deadlocks|torch|3|cleanup 2|all ranks are waiting for each other.*deadlock|='
    'HiRep 85, one rank finalizes|mpi|3|finalize 0|rank 0 on n1 .*rank-stuck|='
    'chainermn 249, one mpi4py rank raises|mpi4py|3|raise 1|rank 1 on n2 .*rank-stuck|='
    'pytorch 33148, DDP with uneven data|torch|3|uneven 1|rank 1 on n2 .*rank-stuck|='
    'jax 38503, a live rank skips the all-reduce|torch|2|sleep 0|rank 0 on n1 .*rank-stuck|='
    'ucx 8594, blocking sends in a ring|mpi|3|send 0|all ranks are waiting for each other.*deadlock|='
    'desispec 2209, a barrier that the others skip|mpi|4|barrier 3|rank 3 on n4 .*deadlock|='
    'torchtitan 148, a straggler that moves|torch|3|collect 0|^comm-tune: the job is making progress$|'
    'accelerate 4139, the victims fail too|torch|3|raise 2||rank 2 on n3 was the first to fail.*rank-died'
)

reported_job() { # OPTIONS
    # shellcheck disable=SC2086 # the mode and the culprit
    if [ "$library" = mpi4py ]; then
        start_job a tuned "$1" -J a -N"$NODES" --mpi=pmix -- "$PYTHON" -c 'import time
from mpi4py import MPI
for step in range(40):
    time.sleep(0.05)
    if step == 20 and MPI.COMM_WORLD.rank == 1:
        print("struck", flush=True)
        raise ValueError
    MPI.COMM_WORLD.Barrier()'
    else
        "${library}_job" a "$1" $mode
    fi
}

@test "public bug reports: why explains each job, and watch reports it" {
    start_hang_rig 4
    for number in ${REPORT:-$(seq 0 9)}; do
        IFS='|' read -r report library NODES mode asked watched <<<"${REPORTS[number]}"
        echo "$report"
        if [ -n "$asked" ]; then
            reported_job observe
            wait_for a ^struck
            why a
            first_line "$asked"
            still_runs a
            cancel a
        fi
        if [ -n "$watched" ]; then
            reported_job kill=3
            finish a
            ends_with "${watched/#=/$asked}"
        fi
    done
}
