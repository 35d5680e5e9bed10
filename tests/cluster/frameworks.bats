#!/usr/bin/env bats
# The checks of a rendezvous, with Debian's torchrun. tests/apps/frameworks.bats runs the other frameworks.
# shellcheck disable=SC2016 # the tasks expand their own variables

load helpers
load recipes

setup() {
    start_rig
    needs_namespaces
    # PyTorch 1.13's torchrun fails on Python 3.11 unless its workers' output is redirected.
    export LIMIT=180 PET_REDIRECTS=1 PET_TEE=1 PET_MONITOR_INTERVAL=0.1
}

@test "the guide's torchrun recipe runs in silence" {
    run_recipe torchrun
    succeeded && silent
    lines_with 4 'train-ok [0-3] 4$'
}

@test "with torch, a MASTER_ADDR that is not the first node stops the job" {
    MASTER_ADDR=n2 MASTER_PORT=29500 WORLD_SIZE=2 run slurm srun -N2 sh -c 'RANK=$SLURM_PROCID $PYTHON -c "
import datetime, torch.distributed
torch.distributed.init_process_group(\"gloo\", timeout=datetime.timedelta(seconds=1))"'
    failed && says 'timed out'
    for address in head n2 10.77.0.9 10.99.0.1 nowhere 'n[1-2]' localhost; do
        MASTER_ADDR=$address MASTER_PORT=29500 run tuned torch -N2 -- "$PYTHON" train.py
        stopped master-unreachable
        says 'MASTER_ADDR=.* of n1' && says 'try: unset MASTER_ADDR.* 10\.7[78]\.0\.1$'
    done
}

@test "own_name_is_loopback: torchrun stops with a loopback endpoint, and runs with the address that the message gives" {
    fault_own_name_is_loopback
    torchrun=(torchrun --nnodes=2 --rdzv_backend=c10d)
    run slurm srun -N2 "${torchrun[@]}" --rdzv_endpoint=127.0.1.1:29500 --rdzv_conf=join_timeout=1 train.py
    failed && says RendezvousTimeoutError
    for endpoint in 127.0.1.1:29500 localhost; do
        run tuned on -N2 -- "${torchrun[@]}" --rdzv_endpoint=$endpoint train.py
        stopped master-unreachable
    done
    run tuned on -N2 -- "${torchrun[@]}" "$(grep -oE 'try: --rdzv_endpoint=[^ ]+' <<<"$output" | cut -c6-)" train.py
    succeeded && silent
    lines_with 2 'train-ok [01] 2$'
}

@test "the same --node_rank on each node stops the job, and a missing one is set" {
    # Both meet on n1, and then wait for five minutes for rank 1.
    slurm srun -N2 torchrun --nnodes=2 --node_rank=0 --master_addr=n1 --no_python echo started >stock.out 2>&1 3>&- &
    have_met() { [ "$(on n1 ss -Htn state established sport = :29500 | wc -l)" -ge 2 ]; }
    for _ in $(seq "$LIMIT"); do if have_met; then break; fi; sleep 1; done
    sleep 2
    have_met
    slurm scancel --user="$(id -un)"
    wait $! || true
    output=$(<stock.out) never_says started
    run tuned on -N2 -- torchrun --nnodes=2 --node_rank=0 --master_addr=n1 train.py
    stopped node-rank
    says '--node_rank=0 .* on n1 and n2' && says 'try: --node_rank=\$SLURM_NODEID'
    run tuned on -N2 -- torchrun --nnodes=2 train.py
    succeeded && silent
    lines_with 2 'train-ok [01] 2$'
}

@test "one torchrun for each GPU stops the job" {
    script='torchrun --nnodes=2 --node_rank=$SLURM_NODEID --master_addr=n1 train.py'
    run slurm srun -N2 --ntasks-per-node=2 --kill-on-bad-exit bash -c "$script"
    failed && says 'Address already in use'
    run tuned on -N2 --ntasks-per-node=2 -- bash -c "$script"
    stopped tasks-per-node
    says 'try: --ntasks-per-node=1'
}

@test "a job with one step for each node is left alone" {
    run slurm salloc -Q -N2 bash -c 'for rank in 1 0; do
        srun --comm-tune=strict -N1 -n1 -w n$((rank + 1)) torchrun --nnodes=2 --node_rank=$rank --master_addr=n1 train.py &
    done; wait'
    silent
    lines_with 2 'train-ok [01] 2$'
}

@test "a script that takes HOSTNAME from the batch job is left alone" {
    echo 'torchrun --nnodes=2 --node_rank=$SLURM_NODEID --master_addr=$HOSTNAME train.py' >task.sh
    printf '#!/bin/bash\nsrun bash task.sh\n' >job.sbatch
    run_batch job.sbatch --nodes=2 --comm-tune=strict
    succeeded && silent
    lines_with 2 'train-ok [01] 2$'
}

@test "with torch, submitit's worker gets none of the variables that its export() refuses" {
    mkdir -p submitit/core && echo 'import os; [print(name) for name in os.environ]' >submitit/core/_submit.py
    run tuned torch -N2 -- "$PYTHON" -u -m submitit.core._submit logs
    succeeded && silent && says '^GLOO_SOCKET_IFNAME$'
    never_says '^(MASTER_|RANK|WORLD_SIZE|LOCAL_)'
}

@test "the recipes for DeepSpeed and vLLM pass, and a wrong address in them is named" {
    printf '#!/bin/sh\necho started "$@"\n' | tee "$RIG/build/deepspeed" >"$RIG/build/vllm"
    chmod +x "$RIG/build/deepspeed" "$RIG/build/vllm"
    for heading in DeepSpeed vLLM; do
        run_recipe $heading
        succeeded && silent && says '^started .*rank=1 --master.addr=n1'
    done
    run tuned on -N2 -- bash -c 'deepspeed --no_ssh --node_rank $SLURM_NODEID --master_addr n2 train.py'
    succeeded && one_message warning master-unreachable && says '--master_addr=n2'
    VLLM_HOST_IP=10.78.0.1 run tuned on -N2 -- vllm serve model
    succeeded && one_message warning own-address && says 'VLLM_HOST_IP=10.78.0.1 .* n2'
}
