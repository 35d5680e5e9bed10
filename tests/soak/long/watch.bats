#!/usr/bin/env bats
# The slower tests of `why` and `watch`.
# shellcheck disable=SC2016 # the tasks expand their own variables

load ../helpers
load ../../cluster/hangs

@test "why says that a job is making progress, and names its straggler" {
    start_hang_rig 3
    stock_job a slow 2
    wait_for a ^struck
    run_json slurm comm-tune why --json
    succeeded
    holds '.verdict == "progressing" and [.suspects[] | [.finding, .ranks, .nodes]] == [["rank-slow", [2], ["n3"]]]'
}

@test "the last lines name the first rank to fail, also among torchrun's workers" {
    start_hang_rig 2
    start_job a tuned torch,watch -N2 -- "$PYTHON" -m torch.distributed.run --nproc_per_node=2 stall.py segfault 3
    finish a
    failed
    says Traceback
    ends_with 'rank 3 on n2 was the first to fail: it was killed by signal 11 \(SIGSEGV\) \[rank-died\]'
}

@test "a link that dies in mid-run is named, and so is a node that freezes" {
    needs_namespaces
    start_hang_rig 3
    mpi_job a kill=3,net=data0 healthy
    wait_for a ^struck
    unplug data-n2
    killed_for a 'data0 is unreachable on n2, .*\[link-lost\]'
    plug data-n2
    mpi_job b watch=3 healthy
    wait_for b ^struck
    signal_node STOP n3
    wait_for b comm-tune:
    signal_node CONT n3
    first_line 'n3 \(rank 2\) stopped answering.*\[node-lost\]'
    still_runs b
}

@test "the job goes on when its watcher dies" {
    needs_namespaces
    start_hang_rig 2
    NODES=2 mpi_job a kill=2 healthy 1 4
    wait_for a ^struck
    on n2 sh -c 'pkill -KILL --ns $$ --nslist net -f "comm-tune agent$"'
    ran_in_silence a
}

@test "a fresh probe leaves the job's own rendezvous server alone" {
    start_hang_rig 2
    run tuned torch,kill=2 -N2 --mpi=pmix -- sh -c '[ $RANK != 0 ] || "$PYTHON" -c "import os, socket
socket.create_server((str(), int(os.environ[\"MASTER_PORT\"]))).accept()
print(\"connected\")" &
        exec ./stall sleep 0'
    says 'passed a fresh probe'
    never_says ^connected
}
