#!/usr/bin/env bats
# The word `torch`, with real PyTorch on Gloo.
# shellcheck disable=SC2016 # the tasks expand their own variables

load helpers

setup() {
    start_rig
    # PyTorch 1.13's torchrun fails on Python 3.11 unless its workers' output is redirected.
    export PET_REDIRECTS=1 PET_TEE=1
}

@test "an unmodified script all-reduces across the nodes" {
    LIMIT=30 run slurm srun -N2 "$PYTHON" train.py
    failed
    run tuned torch -N2 -n4 -- "$PYTHON" train.py
    succeeded
    silent
    lines_with 4 'train-ok [0-3] 4$'
}

@test "a name that resolves to 127.0.1.1: env:// and torchrun jobs run" {
    needs_namespaces
    fault_name_is_loopback
    LIMIT=10 run slurm srun -N2 sh -c 'MASTER_ADDR=10.77.0.1 MASTER_PORT=29500 WORLD_SIZE=2 RANK=$SLURM_PROCID $PYTHON train.py'
    failed
    run tuned torch -N2 -- "$PYTHON" train.py
    lines_with 2 'train-ok'
    run tuned torch -N2 -- "$PYTHON" -m torch.distributed.run train.py
    lines_with 2 'train-ok'
}

@test "a name that resolves to a link-local address everywhere: torchrun runs, and JAX is told where to meet" {
    needs_namespaces
    fault_name_is_link_local
    host_entry n2 n1 169.254.1.1
    run tuned torch -N2 -- "$PYTHON" -m torch.distributed.run train.py
    lines_with 2 'train-ok'
    variable torch JAX_COORDINATOR_ADDRESS
    lines_with 2 '^n[12] 10\.7[78]\.0\.1:[0-9]+$'
    variable torch PET_LOCAL_ADDR
    says '^n2 10\.7[78]\.0\.2$'
    MASTER_ADDR=n1 variable torch,timeout=0.5 RANK
    stopped master-unreachable
}

@test "steps that start at once on one first node each get their own MASTER_PORT, outside the ephemeral range" {
    run slurm salloc -Q -N2 -n16 sh -c \
        'for i in 1 2 3 4 5 6; do srun --overlap -N2 -n2 --comm-tune=torch printenv MASTER_PORT & done; wait'
    succeeded
    lines_with 12 '^[0-9]+$'
    [ "$(sort -u <<<"$output" | wc -l)" = 6 ]
    [ "$(sort -n <<<"$output" | tail -1)" -lt 32768 ]
}

@test "a MASTER_PORT that is taken stops the job, and a free one is kept" {
    taken=$(sed -n 's/^NodeName=n1 .*Port=\([0-9]*\).*/\1/p' "$RIG/slurm.conf")
    MASTER_PORT=${taken:-6818} variable torch RANK
    stopped master-port-taken
    says "MASTER_PORT=${taken:-6818} .* on n1"
    MASTER_PORT=19511 variable torch MASTER_PORT
    lines_with 2 ' 19511$'
}

@test "where a firewall closes the low ports, the job meets on one that passed its probe" {
    needs_namespaces
    drop n1 'tcp dport 10000-32767'
    run tuned torch -N2 -- "$PYTHON" train.py
    lines_with 2 'train-ok'
    MASTER_PORT=29500 variable torch,timeout=0.5 RANK
    stopped master-unreachable
}

@test "without the word, each task stays a job of its own" {
    run tuned on -N2 -- env
    never_says '^(RANK|WORLD_SIZE|LOCAL_RANK|MASTER_|PET_N)'
    needs_namespaces
    run tuned on -N2 -- "$PYTHON" -m torch.distributed.run --standalone train.py
    lines_with 2 'train-ok 0 1$'
}

@test "the examples' sbatch scripts run" {
    for script in srun torchrun; do
        run slurm sbatch --wait -o "$script.out" "$script.sbatch"
        succeeded
        [ "$(grep -c train-ok "$script.out")" = 2 ]
    done
}
