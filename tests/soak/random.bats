#!/usr/bin/env bats
# Random clusters with random faults. The job runs, is warned, or is stopped and would not have finished anyway.
# shellcheck disable=SC2154 # clusters.bash sets them

load helpers
load clusters

add_setting() {
    pick "${names[@]}" 10.78.0.0/24 10.99.0.0/24 eth9 ''
    case $((RANDOM % 6)) in
    0) add "export OMPI_MCA_btl_tcp_if_include=$picked" ;;
    1) add "export OMPI_MCA_btl_tcp_if_exclude=lo${picked:+,$picked}" ;;
    esac
}

job() { run slurm env SLURM_PMIX_DIRECT_CONN=false "$@" -N"$NODES" --mpi=pmix --kill-on-bad-exit ./exchange 1 8; }

@test "a job runs, or is stopped with reason; it never hangs without a warning" {
    needs_namespaces
    first=$((1000 * ${SEED:-1})) runs=0 stops=0
    for seed in $(seq "$first" $((first + $(short_or_long 5 199)))); do
        make_cluster "$seed"
        add_setting
        printf 'cluster %s, of %s nodes:\n%s' "$seed" "$NODES" "$scenario" >"$BATS_TEST_TMPDIR/scenario"
        start_rig "$NODES"
        eval "$scenario"
        if ((seed % 2)); then job srun --comm-tune; else job comm-tune srun; fi
        if [ "$status" = 69 ]; then
            stops=$((stops + 1)) message=$output
            LIMIT=$(short_or_long 3 8) job srun
            never_says exchange-ok || fail "$(<"$BATS_TEST_TMPDIR/scenario")"$'\n'"$message"
        else
            runs=$((runs + 1))
            # A failure that is only likely gets a warning, and the job is left to try.
            BATS_TEST_TMPDIR='' ran 2>/dev/null || says 'comm-tune: warning: ' || fail "$(<"$BATS_TEST_TMPDIR/scenario")"
        fi
        teardown
        unset RIG
    done
    tell "$runs ran, and $stops were stopped"
}
