#!/usr/bin/env bats
# Two rig nodes share the host's first GPU. Their host names differ, so NCCL takes them for two hosts.
# GPU_PYTHON is a Python whose PyTorch has CUDA.
# shellcheck disable=SC2030,SC2031 # each test is a subshell on purpose

load ../cluster/helpers

setup() {
    export PYTHON=${GPU_PYTHON:-$(command -v python3)}
    RIG_GPUS=$(compgen -G '/dev/nvidia[0-9]*' | sort -V | head -1) start_rig
    ln -s "$BUILD"/examples/* "$BUILD/tests/gpu_bootstrap" .
}

on_gpus() { run tuned "$1" -N2 --gres=gpu:1 --mpi=pmix -- "${@:2}"; }
once() { [ "${VIA:-}" != launcher ] || skip "it does not depend on the way of starting"; }

@test "the task's CUDA device has the planned PCI address" {
    run tuned verbose -n1 --gres=gpu:1 -- ./gpu_bootstrap alone
    planned=$(sed -n 's/.*task 0 .* GPU \([^ ]*\) .*/\1/p' <<<"$output")
    [ -n "$planned" ]
    grep -qi "^device 0 is $planned\$" <<<"$output" || fail "planned $planned"
}

@test "a healthy job prints nothing" {
    on_gpus strict ./allreduce_pmix
    silent
    lines_with 2 '^allreduce-ok'
}

@test "an ib0 that leads nowhere: stock hangs, and with comm-tune the all-reduce is right" {
    fault_dead_ib0
    if [ "${VIA:-}" != launcher ]; then
        LIMIT=10 run slurm srun -N2 --gres=gpu:1 --mpi=pmix ./allreduce_pmix
        never_says allreduce-ok
    fi
    on_gpus on ./allreduce_mpi
    lines_with 2 '^allreduce-ok'
}

@test "a rank that is killed during the bootstrap is named by the other, within its deadline" {
    for ms in 50 300; do
        COMM_TUNE_BOOT_TIMEOUT=15 on_gpus on ./gpu_bootstrap killed "$ms"
        says '^rank 0 failed in [0-9]\.[0-9]+ s rank 1 on n2: it died'
    done
}

@test "two ranks on one GPU are named" {
    once
    run tuned on -N1 -n2 --gres=gpu:1 --mpi=pmix -- ./gpu_bootstrap library
    lines_with 2 'rank 1 on n1: it is on the same GPU .* as rank 0'
}

@test "the caller's configuration is kept, and NCCL_COMM_ID works" {
    once
    on_gpus on ./gpu_bootstrap non-blocking
    lines_with 2 '^finalize gives: NCCL operation in progress'
    NCCL_COMM_ID=10.78.0.1:23456 on_gpus on ./allreduce_mpi
    lines_with 2 '^allreduce-ok'
}

@test "PyTorch DDP on NCCL trains, unmodified" {
    fault_dead_ib0
    LIMIT=120 on_gpus torch "$PYTHON" train.py
    lines_with 2 '^train-ok'
}

@test "the examples' sbatch scripts run" {
    once
    for script in allreduce_mpi allreduce_pmix producer; do slurm sbatch -o "$script.out" "$script.sbatch"; done
    LIMIT=200 slurm sbatch --wait --gpus-per-node=1 -o torchrun.out torchrun.sbatch
    run cat ./*.out
    lines_with 4 '^allreduce-ok'
    says '^producer-ok'
    lines_with 2 '^train-ok'
}

@test "bench runs all five collectives on the planned network, and cuts a size that cannot fit" {
    once
    fault_dead_ib0
    LIMIT=40 run_json slurm comm-tune bench --json -b 1M -e 4M -n 3 -w 1 -- -N2 --gres=gpu:1
    succeeded
    holds '.backend == "NCCL" and ([.. | .wrong? | numbers] | length == 27 and add == 0)'
    holds '.transports | length == 1 and (.[0] | startswith("NET/Socket on ") and (contains("ib0") | not))'
    LIMIT=120 run slurm comm-tune bench -b 1T -e 1T -n 1 -w 0 --collective broadcast -- -n1 --gres=gpu:1
    succeeded
    says 'sizes were cut at'
}
