#!/usr/bin/env bats
# Kills or freezes each party around each message. The job starts all the same, with the plan on all nodes or on none.
# shellcheck disable=SC2016 # the tasks expand their own variables

load helpers

setup() {
    needs_namespaces
    RANDOM=${SEED:-1}
    start_rig 3
}

# The deadline for an agent's whole life is 41 s.
launch() {
    rm -f started-*
    LIMIT=45 run slurm srun -N3 --comm-tune sh -c 'echo ${GLOO_SOCKET_IFNAME:+planned} >started-$SLURMD_NODENAME'
}

all_started() { [ "$(cat started-n[123] 2>/dev/null | wc -l)" = 3 ]; }
nodes_agree() { [ "$(sort -u started-n[123] | wc -l)" = 1 ] || fail "the nodes disagree: $(tail started-*)"; }

# Calls the function with each of the moments, or in the short form with one.
at_moments() { # FUNCTION MOMENT...
    local moment moments=("${@:2}")
    [ -n "${SOAK:-}" ] || { pick "${moments[@]}" && moments=("$picked"); }
    for moment in "${moments[@]}"; do
        echo "at: $moment"
        IFS=, read -ra moment <<<"$moment"
        "$1" "${moment[@]}"
        eventually no_helpers
    done
    tell "${#moments[@]} moments"
}

hit_helper() { # ROLE SIGNAL before|after MESSAGE [NTH]
    inject_signal "$@"
    launch
    succeeded
    all_started
    [ "$(grep -c '^comm-tune:' <<<"$output")" -le 1 ] || fail "expected one message at most"
    grep -q planned started-* || one_message warning not-checked
    # docs/architecture.md explains this gap.
    [ "$3 $4" = 'before ready' ] || nodes_agree
}

hit_srun() { # SIGNAL before|after MESSAGE [NTH]
    SIGNAL_PARENT=1 inject_signal head:coordinator "$@"
    if [ "$1" = KILL ]; then
        launch
        [ "$status" = 137 ] || fail "srun was not killed"
        eventually no_helpers
        slurm scancel --user="$(id -un)"
    else
        launch 3>&- &
        eventually on head pgrep -x -r T srun
        eventually no_helpers
        on head pkill -CONT -x srun
        wait $!
        all_started
        nodes_agree
    fi
    eventually has_no_jobs
}

@test "an agent" {
    at_moments hit_helper n{1,3}:agent,{KILL,STOP},{before,after},{join,inventory,resources,results,ready,receipt}
}

@test "the coordinator" {
    at_moments hit_helper head:coordinator,{KILL,STOP},{before,after},{probe,proposal,verdict,done},{1,3}
}

@test "srun" {
    at_moments hit_srun {KILL,STOP},{before,after},{probe,proposal,verdict,done},1
}
