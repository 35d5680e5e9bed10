#!/usr/bin/env bats
# A plain mpirun or mpiexec in a batch script.
# shellcheck disable=SC2016,SC2030,SC2031 # the tasks expand their own variables

load helpers
load recipes

setup() {
    needs_namespaces
    start_rig
    export UCX_TLS=tcp,self # the rig's nodes would otherwise share memory
}

with_hydra() { cp "$BUILD/tests/exchange-mpich" . 2>/dev/null || skip "needs MPICH"; }

@test "Open MPI's mpirun is repaired" {
    fault_island_bridge
    batch 'mpirun ./exchange 4 2'
    failed
    says '^exchange-stuck'
    batch 'mpirun ./exchange' --comm-tune
    ran
    silent
    run slurm salloc -Q -N2 --ntasks-per-node=2 --comm-tune mpirun ./exchange
    ran
    silent
    eventually no_helpers
}

@test "Hydra's mpiexec is repaired" {
    with_hydra
    fault_island_bridge
    batch 'timeout 4 mpiexec.hydra ./exchange-mpich 4 2'
    failed
    never_says exchange-ok
    batch 'mpiexec.hydra ./exchange-mpich' --comm-tune
    ran
    silent
    eventually no_helpers
}

@test "mpirun keeps its binding, its arguments and its exit status" {
    # Debian 13's Open MPI 5 crashes on a second program, also without comm-tune.
    ! mpirun --version | grep -q ' 4\.' || export second=': -n 1 true'
    script='cpus="grep -H Cpus_allowed_list /proc/self/status"
        mpirun -n 2 --bind-to hwthread --map-by slot --oversubscribe $cpus
        mpirun -n 1 sh -c "echo [\$0][\$1]" "a b" % $second
        mpirun -n 1 -host n1 printenv OMPI_MCA_orte_fork_agent PRTE_MCA_odls_base_exec_agent SLURM_COMM_TUNE_SECRET 2>/dev/null
        mpirun sh -c "exit 3" 2>/dev/null'
    batch "$script"
    stock=$(sort <<<"$output")
    says '^\[a b\]\[%\]$'
    batch "$script" --comm-tune
    [ "$status" = 3 ] && [ "$(sort <<<"$output")" = "$stock" ] || fail "expected status 3, and: $stock"
}

@test "a stop ends mpirun and mpiexec, with one message" {
    batch 'mpirun --mca btl_tcp_if_include nosuch0 ./exchange' --comm-tune
    stopped setting-no-interface
    says 'to start anyway: --comm-tune=repair'
    with_hydra
    batch 'mpiexec.hydra ./exchange-mpich' --comm-tune=net=nosuch0
    failed
    [ "$status" != 124 ]
    one_message error net-unusable
}

@test "the site's default covers mpirun only with mpirun = yes" {
    fault_island_bridge
    echo 'default = repair' >"$RIG/comm-tune.conf"
    batch 'mpirun ./exchange 4 2'
    failed
    says '^exchange-stuck'
    silent
    echo 'mpirun = yes' >>"$RIG/comm-tune.conf"
    batch 'mpirun ./exchange'
    ran
    silent
}
