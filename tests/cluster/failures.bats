#!/usr/bin/env bats
# comm-tune's own failures. The job starts without checks or tuning on every node, or with the plan on every node.

load helpers

setup() {
    needs_namespaces
    NODES=3
    start_rig "$NODES"
}

launch() { variable "${1:-on}" GLOO_SOCKET_IFNAME; }
unchecked() { succeeded && lines_with 3 '^n[1-3] unset$' && one_message warning not-checked && eventually no_helpers; }
planned() { succeeded && lines_with 3 '^n[1-3] .*(data|mgmt)0' && eventually no_helpers; }

@test "the helper is missing: unchecked, and a stop under strict" {
    rm "$RIG/build/comm-tune"
    launch
    unchecked
    launch strict
    failed
    one_message error not-checked
    never_says '^n[1-3] '
    launch strict,ignore=not-checked
    succeeded
    silent
}

@test "the helper hangs beside srun" {
    wrap_helper head:coordinator 'exec sleep 600'
    launch
    unchecked
}

@test "the helper crashes on every node" {
    wrap_helper 'n?:agent' 'kill -SEGV $$'
    launch
    unchecked
    says 'on n1 was killed by signal 11'
    launch strict
    stopped not-checked
}

@test "the helper hangs on one node, which the warning names" {
    wrap_helper n2:agent 'exec sleep 600'
    launch
    unchecked
    says 'on n2 did not answer in time'
}

@test "the coordinator cannot be reached" {
    wrap_helper head:coordinator "nft 'add table inet f; add chain inet f i { type filter hook input priority 0; };
        add rule inet f i @ih,0,32 0x636f6d6d drop'"
    launch
    unchecked
    says 'cannot reach'
}

@test "an agent that dies before it holds the plan leaves every node unchecked" {
    for node in n1 n3; do
        for message in inventory results; do
            inject_signal "$node:agent" KILL before "$message"
            launch
            unchecked
        done
    done
}

@test "an agent that dies after it holds the plan leaves every node with it" {
    inject_signal n2:agent KILL after ready
    launch
    planned
    silent
}

@test "an agent that freezes during the probes is no network fault" {
    inject_signal n2:agent STOP after inventory
    launch
    unchecked
    says 'on n2 stopped answering'
}

@test "a coordinator that dies before its verdict leaves every node unchecked" {
    for moment in 'after probe 2' 'after proposal 2' 'before verdict 1'; do
        read -ra moment <<<"$moment"
        inject_signal head:coordinator KILL "${moment[@]}"
        launch
        unchecked
    done
}

@test "a coordinator that dies or freezes after telling one node: the others ask that node" {
    for signal in KILL STOP; do
        inject_signal head:coordinator "$signal" after verdict 1
        launch
        planned
        silent
    done
}

@test "a slow prolog is no network fault" {
    teardown
    # shellcheck disable=SC2016 # the prolog expands it
    printf '#!/bin/sh\n[ $SLURMD_NODENAME != n2 ] || sleep 4\n' >"$BATS_TEST_TMPDIR/prolog"
    chmod +x "$BATS_TEST_TMPDIR/prolog"
    RIG_CONF="Prolog=$BATS_TEST_TMPDIR/prolog" start_rig 3
    launch strict
    planned
    silent
}

@test "a step that waits for longer than UnkillableStepTimeout can still be cancelled, and drains no node" {
    teardown
    RIG_CONF=UnkillableStepTimeout=2 start_rig 3
    inject_signal n2:agent STOP after inventory
    slurm srun -N3 --comm-tune=timeout=300 touch started 3>&- &
    eventually on n2 pgrep -r T -f ' agent$'
    sleep 3
    slurm scancel 1
    wait $! || true
    eventually has_no_jobs
    no_helpers
    [ ! -e started ]
}

cancel_during_probes() { # CMD...
    fault_only_slurm_ports_open
    sockets=$(on n1 ss -Hltn)
    on head env --default-signal=INT setsid srun -N2 --comm-tune=timeout=100 touch started 3>&- &
    eventually is_probing
    "$@"
    eventually no_helpers
    wait $! || true
    [ ! -e started ]
    [ "$(on n1 ss -Hltn)" = "$sockets" ]
    [ -z "$(on n1 find /dev/shm "$RIG/spool-n1" -iname '*comm*')" ]
    eventually has_no_jobs
}

press_ctrl_c_twice() {
    group=$(on head pgrep -o -x srun)
    on head sh -c "kill -INT -$group; sleep 0.2; kill -INT -$group" || true
}

@test "Ctrl-C during the probes leaves nothing behind" {
    cancel_during_probes press_ctrl_c_twice
}

@test "scancel during the probes leaves nothing behind" {
    cancel_during_probes slurm scancel 1
}
