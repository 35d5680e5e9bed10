#!/usr/bin/env bats
# In two QEMU guests: real cgroups on two NUMA nodes, and real verbs. The guests serve all these tests.
# shellcheck disable=SC2016 # the guests expand their own variables

load helpers

guests() { "$ROOT/tests/rig/guests" "$@"; }

setup_file() {
    [ "$(id -u)" = 0 ] && [ "$(uname -m)" = x86_64 ] && grep -qx ID=debian /etc/os-release || return 0
    GUESTS=$(mktemp -d /tmp/comm-tune-guests.XXXXXX)
    export GUESTS
    "$ROOT/tests/rig/machine" '0 1 2 3' '4 5 6 7' >"$GUESTS/machine.xml"
    guests up
}

teardown_file() {
    [ -z "${GUESTS:-}" ] || guests down
}

setup() {
    [ -n "${GUESTS:-}" ] || skip "the guests need root, on Debian for x86-64"
}

# Emulation is some fifty times slower than the host.
in_guests() { # [VARIABLE=VALUE...] WORDS SRUN-ARGS...
    local variables=()
    while [[ $1 == [A-Z]*=* ]]; do variables+=("$1") && shift; done
    run guests on n1 env "${variables[@]}" timeout 200 srun --comm-tune="timeout=${PATIENCE:-20},$1" "${@:2}"
}

MASK='echo "$SLURMD_NODENAME task $SLURM_LOCALID gpu $COMM_TUNE_GPU numa $COMM_TUNE_NUMA $(grep Cpus_allowed_list /proc/self/status)"'

@test "placement: tasks without GPUs get whole NUMA nodes of the live topology, in silence" {
    in_guests off -N1 -n2 -c4 sh -c "$MASK"
    never_says 'task 0 .*\s0-3$'
    in_guests strict -N2 -n4 -c4 sh -c "$MASK"
    succeeded
    silent
    lines_with 2 'task 0 gpu  numa 0 .*\s0-3$'
    lines_with 2 'task 1 gpu  numa 1 .*\s4-7$'
}

@test "placement: tasks sit beside their GPUs, and stay inside the step's cgroup" {
    in_guests HWLOC_XMLFILE=/run/share/machine.xml on -N1 -n2 -c4 --gres=gpu:2 sh -c "$MASK"
    says 'task 0 gpu 0 numa 1 .*\s4-7$'
    says 'task 1 gpu 1 numa 0 .*\s0-3$'
    in_guests HWLOC_XMLFILE=/run/share/machine.xml on -N1 -n1 -c2 -m block:block --gres=gpu:1 sh -c "$MASK"
    says 'task 0 gpu 0 numa 0 .*\s0-1$'
}

@test "placement: under ConstrainDevices each task's GPU is renumbered to 0, and is still matched" {
    in_guests HWLOC_XMLFILE=/run/share/machine.xml on -N1 -n2 -c4 --gpus-per-task=1 sh -c "$MASK; echo sees \$CUDA_VISIBLE_DEVICES"
    one_message warning hidden-gpus
    lines_with 2 '^sees 0$'
    says 'task 0 gpu 0 numa 1 .*\s4-7$'
    says 'task 1 gpu 0 numa 0 .*\s0-3$'
}
