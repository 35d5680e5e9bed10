#!/usr/bin/env bats
# In the two QEMU guests, as an ordinary user: Yama's scope 1, cgroups, the freezer and the OOM killer.
# shellcheck disable=SC2016 # the guests expand their own variables

load ../helpers
load ../../cluster/hangs

guests() { "$ROOT/tests/rig/guests" "$@"; }
slurm() { guests on n1 setpriv --reuid=65534 --regid=65534 --clear-groups env -C /run TMPDIR=/dev/shm SLURM_PMIX_TMPDIR=/dev/shm timeout 300 "$@"; }

setup_file() {
    GUESTS=$(mktemp -d /tmp/comm-tune-guests.XXXXXX)
    export GUESTS
    guests up
    cp "$BUILD/tests/stall" "$GUESTS"
    for node in n1 n2; do
        guests on $node sh -c 'install stall /run && chmod 1777 /run && echo 1 >/proc/sys/kernel/yama/ptrace_scope'
    done
}

teardown_file() { guests down; }

# The guests load no module on demand, and one test removes this one.
setup() { guests on n2 sh -c 'modprobe -d "$KERNEL" tcp_diag'; }

@test "under Yama's scope 1, watch and why name a stuck rank, and say that its stack is missing" {
    run tuned timeout=30,kill=20 -N2 --mpi=pmix -- ./stall sleep 1
    [ "$status" = 70 ] || fail "expected status 70"
    ends_with 'rank 1 on n2 has probably kept 1 rank waiting .*\[rank-stuck\]'
    says 'no stack for 2 ranks: kernel.yama.ptrace_scope is 1'

    slurm sh -c 'srun -N2 --mpi=pmix ./stall sleep 0 >job.out 2>&1 & until grep -qE "^struck|error" job.out; do sleep 1; done'
    sleep 10 # a rank whose memory has only just grown counts as busy
    run slurm ./comm-tune why
    first_line 'rank 0 on n1 has probably kept 1 rank waiting .*\[rank-stuck\]'
    says 'no stack for 2 ranks: kernel.yama.ptrace_scope is 1'

    guests on n2 rmmod tcp_diag
    run slurm ./comm-tune why
    slurm scancel --user=nobody
    says "traffic cannot be seen on n2, where sock_diag failed: No such file or directory"
}

@test "a rank that exceeds its cgroup's memory is named as the first to fail" {
    run guests on n1 timeout 300 srun --comm-tune=timeout=30,watch -N2 --kill-on-bad-exit sh -c '[ $SLURM_PROCID = 1 ] || exec sleep 200
        mkdir /sys/fs/cgroup/small && cd /sys/fs/cgroup/small && echo 50M >memory.max && echo $$ >cgroup.procs && exec tail /dev/zero'
    ends_with 'rank 1 on n2 was the first to fail: it ran out of memory.*\[rank-died\]'
}

@test "a job that the freezer suspends for longer than kill= allows goes on" {
    run guests on n1 env SLURM_PMIX_TMPDIR=/dev/shm sh -c 'srun --comm-tune=timeout=30,kill=15 -N2 --mpi=pmix ./stall healthy 0 5 >/run/suspended.out 2>&1 &
        until grep -qE "^struck|error" /run/suspended.out; do sleep 0.2; done
        job=$(squeue -h -t running -o %A) && scontrol suspend $job && sleep 30 && scontrol resume $job && wait $!
        status=$?; cat /run/suspended.out; exit $status'
    succeeded
    says '^stall-ok'
    silent
}
