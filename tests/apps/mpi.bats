#!/usr/bin/env bats
# The guide's recipes, with the current releases of MPICH, Intel MPI and LAMMPS. This LAMMPS brings Open MPI 5.
# shellcheck disable=SC2016,SC2030,SC2031 # the tasks expand their own variables

load helpers

setup() {
    start_rig
    needs_namespaces
    export LIMIT=90 OMP_NUM_THREADS=1 UCX_TLS=tcp,self # UCX would otherwise share memory between the rig's nodes
}

# Intel MPI has MPICH's ABI, and its runtime package has no headers.
build_app() { /usr/bin/mpicc.mpich -c "$ROOT/tests/programs/exchange.c" && cc exchange.o -L"$APP/lib" -Wl,-rpath,"$APP/lib" -lmpi -o app; }

use_mpich() { # NETMOD
    use_environment mpich mpich && build_app && export MPIR_CVAR_CH4_NETMOD=$1
}

use_intel_mpi() {
    use_environment impi impi_rt && build_app && export I_MPI_ROOT=$APP FI_PROVIDER_PATH=$APP/lib LD_LIBRARY_PATH=$APP/lib
}

use_lammps() { use_environment lammps 'lammps=*=cpu*openmpi*'; }

results() { grep -oE '^(result: .*|exchange-ok [0-9]+ ranks)' <<<"$output"; }

# Both runs of the recipe must work on the healthy rig. With a dead bridge, only the one with comm-tune does.
is_repaired() { # HEADING RESULT
    local start=$SECONDS stock
    run_stock_recipe "$1" && succeeded && says "$2" && stock=$(results) || return
    local usual=$((SECONDS - start))
    run_recipe "$1" && succeeded && silent || return
    [ "$(results)" = "$stock" ] || fail "without comm-tune: $stock" || return
    fault_island_bridge
    LIMIT=$((3 * usual + 5)) run_stock_recipe "$1"
    failed && never_says "$2" || return
    run_recipe "$1" && succeeded && silent || return
    [ "$(results)" = "$stock" ] || fail "without the fault: $stock"
}

is_stopped() { # SCRIPT FINDING PATTERN
    LIMIT=15 batch "$1"
    never_says '^exchange-ok 2 ranks' || return
    batch "$1" --comm-tune
    stopped "$2" && says "$3"
}

@test "MPICH on UCX: mpirun is repaired" {
    use_mpich ucx
    is_repaired mpirun 'exchange-ok 4 ranks'
}

@test "MPICH on libfabric: mpirun is repaired" {
    use_mpich ofi
    is_repaired mpirun 'exchange-ok 4 ranks'
}

@test "MPICH on libfabric's sockets provider: srun is repaired" {
    use_mpich ofi
    FI_PROVIDER=sockets is_repaired 'srun with MPICH or Intel MPI' 'exchange-ok 4 ranks'
}

@test "MPICH: the wrong --mpi, and a transport list with nothing between nodes, are stopped" {
    use_mpich ucx
    is_stopped 'srun --mpi=pmix ./app' wrong-mpi 'try: srun --mpi=pmi2'
    is_stopped 'UCX_TLS=self srun --mpi=pmi2 ./app' setting-unreachable UCX_TLS=self
    is_stopped 'srun --mpi=pmi2 env MPIR_CVAR_CH4_NETMOD=ofi FI_PROVIDER=shm ./app' setting-unreachable FI_PROVIDER=shm
    batch 'FI_PROVIDER=shm I_MPI_FABRICS=shm srun --mpi=pmi2 ./app' --comm-tune=strict
    ran
    silent
}

@test "Intel MPI: mpirun is repaired" {
    use_intel_mpi
    is_repaired mpirun 'exchange-ok 4 ranks'
}

@test "Intel MPI: srun is repaired, and may also use PMIx" {
    use_intel_mpi
    is_repaired 'srun with MPICH or Intel MPI' 'exchange-ok 4 ranks'
    batch 'srun --mpi=pmix ./app' --comm-tune=strict
    succeeded
    says '^exchange-ok 2 ranks'
    silent
}

@test "Intel MPI: the launcher repairs its mpirun" {
    use_intel_mpi
    fault_island_bridge
    batch 'mpirun -n 2 -ppn 1 ./app 4 3'
    says '^exchange-stuck'
    batch 'comm-tune mpirun -n 2 -ppn 1 ./app'
    succeeded
    says '^exchange-ok 2 ranks'
    silent
}

@test "Intel MPI: Open MPI's mpirun, and a transport list with nothing between nodes, are stopped" {
    use_intel_mpi
    is_stopped '/usr/bin/mpirun.openmpi ./app' wrong-mpi 'mpirun belongs to another MPI'
    for setting in I_MPI_FABRICS=shm I_MPI_OFI_PROVIDER=verbs FI_PROVIDER=shm; do
        is_stopped "$setting srun --mpi=pmi2 ./app 4 3" setting-unreachable "$setting"
    done
    is_stopped 'I_MPI_OFI_PROVIDER=verbs FI_PROVIDER=tcp srun --mpi=pmi2 ./app' setting-unreachable verbs
    batch 'I_MPI_OFI_PROVIDER=tcp I_MPI_FABRICS=shm:ofi srun --mpi=pmi2 ./app 4 3' --comm-tune=strict
    ran
    silent
}

@test "LAMMPS on Open MPI 5: mpirun is repaired" {
    use_lammps
    is_repaired LAMMPS '^result: -[0-9]'
}

@test "mpi4py on Open MPI 5: the wrong --mpi, and a transport list with nothing between nodes, are stopped" {
    use_lammps
    batch 'srun --mpi=pmi2 python3 scatter.py'
    lines_with 2 'scatter-ok 0 1 '
    batch 'srun --mpi=pmi2 python3 scatter.py' --comm-tune
    stopped wrong-mpi
    batch 'OMPI_MCA_btl=sm,self mpirun python3 scatter.py' --comm-tune
    stopped setting-unreachable
}
