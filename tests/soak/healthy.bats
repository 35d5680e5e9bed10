#!/usr/bin/env bats
# A healthy cluster under load.
# shellcheck disable=SC2016 # the rig's shells expand them

load helpers

# The rig's end also ends these.
load_cpus() { for _ in $(seq "$(short_or_long 1 "$(nproc)")"); do on head setsid -f sh -c 'while :; do :; done' 3>&- >/dev/null 2>&1; done; }

inventory() {
    on head ps -eo comm= | grep -vx ps | sort
    for node in n1 n2 n3 n4; do
        on "$node" sh -c 'ls "/proc/$(cat "$RIG/slurmd-$0.pid")/fd" | wc -l; ss -Hltn; find /dev/shm "$RIG/spool-$0" ! -name "cred_state*"' "$node"
    done
    find "$RIG/work"
}

is_as_before() { inventory | diff "$RIG/before" - >"$RIG/leaks"; }

@test "launches under CPU load, 1% loss and slow prologs: no stop, no drained node, no leak" {
    needs_namespaces
    printf '#!/bin/sh\ncase $SLURMD_NODENAME:$((SLURM_JOB_ID %% 10)) in n2:[13] | n4:3) sleep 1 ;; n3:5) sleep 4 ;; esac\n' >"$BATS_TEST_TMPDIR/prolog"
    chmod +x "$BATS_TEST_TMPDIR/prolog"
    RIG_CONF="Prolog=$BATS_TEST_TMPDIR/prolog" start_rig 4
    load_cpus
    inventory >"$RIG/before"
    for node in head n1 n2 n3 n4; do drop "$node" 'iifname != lo numgen random mod 100 < 1'; done

    launches=$(short_or_long 12 1000)
    seq "$launches" | on head xargs -P4 -I{} sh -c 'start="srun --comm-tune"; [ $(({} % 2)) = 0 ] || start="comm-tune srun"
        timeout 120 $start -Q -N4 true </dev/null; echo "ended $?"' >"$RIG/log" 2>&1
    run cat "$RIG/log"
    tell "$launches launches, $(grep -c '^comm-tune:' "$RIG/log") with a message"
    grep -o '^comm-tune:.*' "$RIG/log" | sed 's/.*\[/# [/' | sort | uniq -c | sed 's/^/#/' >&3
    output=$(grep -vx 'ended 0' "$RIG/log" || true) never_says '^ended|comm-tune: error'
    lines_with "$launches" '^ended 0$'
    for node in head n1 n2 n3 n4; do on "$node" nft flush ruleset; done
    eventually is_as_before || fail "$(<"$RIG/leaks")"
}

@test "check names nobody, idle and under CPU load" {
    needs_namespaces
    start_rig 8
    [ -z "${SOAK:-}" ] || for _ in $(seq 20); do slurm comm-tune check -- -N8; done
    load_cpus
    for _ in $(seq "$(short_or_long 1 20)"); do LIMIT=200 slurm comm-tune check -- -N8; done
}
