#!/usr/bin/env bats
# comm-tune check --node, and the recipes that docs/check.md builds on it.

load helpers
load recipes

setup() { needs_namespaces; }

check_node() { LIMIT=120 run_json slurm comm-tune check --json --tune=timeout=0.5 --node "$@"; }
set_state() { slurm scontrol update NodeName="$1" State="$2" Reason=test; }
state_is() { [ "$(slurm sinfo -h -n "$1" -o %T)" = "$2" ]; }

ends() { # STATUS VERDICT EXCLUDE
    [ "$status" = "$1" ] || fail "expected status $1"
    holds ".verdict == \"$2\" and .exclude == \"$3\""
}

@test "a drained node returns to service only once it passes" {
    start_rig 3
    set_state n2 DRAIN
    run slurm srun --immediate=1 -w n2 true
    failed
    MANUAL=check recipe 'Return a node to service' >resume
    throttle_inbound n2 20mbit
    LIMIT=120 run slurm sh resume
    says '^suspect: n2 is slow to receive'
    says '^--exclude=n2$'
    state_is n2 drained
    inside switch tc qdisc del dev data-n2 root
    LIMIT=120 run slurm sh resume
    succeeded
    says '^Checked 3 nodes'
}

@test "a bad partner is replaced, and one bad link drains nobody" {
    start_rig 5
    drop n3 'iifname data0'
    check_node n2 --quick
    ends 0 passed ''
    holds '.node == "n2" and (.nodes | sort) == ["n1", "n2", "n4", "n5"]'
    check_node n3 --quick
    ends 1 failed n3
    check_node n3 --quick -- -w n1
    ends 1 failed ''
    drop n2 'ip saddr 10.78.0.4'
    check_node n2 --quick -- --exclude=n3
    ends 1 failed ''
    holds '.findings[0].pairs == [["n2", "n4"]]'
}

@test "nothing to test is a failure; a job and an ordinary user stay in an allocation" {
    start_rig 3
    as_user() { run slurm setpriv --reuid=nobody --regid=nogroup --clear-groups comm-tune check --quick --node "$@"; }
    as_user n2
    succeeded
    says '^Checked 3 nodes'
    run slurm salloc -Q -w n1,n2 sh -c 'comm-tune check --quick --node n2 && comm-tune check --node n3'
    [ "$status" = 2 ]
    says '^Checked 2 nodes'
    says "'n3' is not a node of this job"
    set_state n1,n3 DRAIN
    as_user n3
    [ "$status" = 1 ]
    says 'n3 is drained, so only root or SlurmUser'
    check_node n2
    ends 1 incomplete ''
    holds '.summary | contains("no idle node")'
    check_node n2 --quick -- -w 'n[1-3]'
    ends 0 passed ''
    for name in n9 'n[1-2]' ''; do
        run slurm comm-tune check --node "$name"
        [ "$status" = 2 ] || fail "expected status 2"
    done
    slurm scontrol update NodeName=n1,n3 State=RESUME
}

has_run_on() { grep -q "^$1 " "$RIG/work/runs"; }

@test "as HealthCheckProgram, the script drains the bad node and no other" {
    start_rig 3
    MANUAL=check recipe 'Drain a node that fails' >health
    # slurmd passes on neither of the variables that lead to the rig.
    cat >wrapper <<SCRIPT
#!/bin/sh
SLURM_CONF=$RIG/slurm.conf PATH=$PATH flock $PWD/running-\$SLURMD_NODENAME $PWD/health
echo "\$SLURMD_NODENAME \$?" >>$PWD/runs
SCRIPT
    chmod 755 health wrapper
    : >runs
    printf '%s\n' "HealthCheckProgram=$PWD/wrapper" HealthCheckInterval=3 HealthCheckNodeState=IDLE,CYCLE >>"$RIG/slurm.conf"
    drop n2 'iifname data0'
    slurm scontrol reconfigure
    eventually state_is n2 drained
    for node in n1 n3; do eventually has_run_on "$node"; done
    run slurm sinfo -h -R -o '%N %E'
    [ "$output" = 'n2 comm-tune verdict: failed: data0 is unreachable on n2; falling back to mgmt0' ] || fail "expected n2 alone"
    inside n2 nft flush ruleset
    slurm scontrol update NodeName=n2 State=RESUME
}
