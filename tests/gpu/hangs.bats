#!/usr/bin/env bats
# Hangs of real NCCL under PyTorch, on two rig nodes that share the host's first GPU. Each test shows its reports.

load ../cluster/helpers
load ../cluster/hangs

setup() {
    export PYTHON=${GPU_PYTHON:-$(command -v python3)} NODES=2 GRES=--gres=gpu:1 LIMIT=60
    RIG_GPUS=$(compgen -G '/dev/nvidia[0-9]*' | sort -V | head -1) start_hang_rig 2
}

show() { grep -E '^(comm-tune:|  [a-zA-Z])' <<<"$output" | grep -v '^  File' | sed 's/^/# /' >&3 || true; }

# The JSON holds the samples, from which the diagnosis can be repeated.
ask() { # NAME
    run_json slurm comm-tune why --json "$(job_id "$1")"
    echo "# $(jq -c '.steps[]' <<<"$output")" >&3
}

stock_torch_job() { # NAME MODE...
    # shellcheck disable=SC2016 # the tasks expand them
    MASTER_ADDR=n1 MASTER_PORT=29500 start_job "$1" slurm srun -J "$1" -N2 "$GRES" \
        sh -c 'RANK=$SLURM_PROCID WORLD_SIZE=2 exec "$@"' - "$PYTHON" stall.py "${@:2}"
}

@test "why names the sleeping rank of an NCCL job without comm-tune, and RAS agrees" {
    stock_torch_job a sleep 1
    wait_for a ^struck
    ask a
    holds '[.suspects[] | [.finding, .ranks, .nodes, .certain]] == [["rank-stuck", [1], ["n2"], true]]'
    holds '.suspects[0].details | any(contains("RAS: rank 1 has launched"))'
    still_runs a
}

@test "why leaves a healthy NCCL job running, and names a straggler" {
    stock_torch_job a healthy
    wait_for a ^struck
    ask a
    holds '.verdict == "progressing" and .suspects == []'
    still_runs a && cancel a
    stock_torch_job b slow 0
    wait_for b ^struck
    ask b
    holds '[.suspects[] | [.finding, .ranks]] == [["rank-slow", [0]]]'
}

# A job that outlasts its report's deadline shows its samples and connections.
finish_soon() { # NAME
    wait_for "$1" ^struck
    if ! timeout 20 sh -c "until [ -e $1.status ]; do sleep 0.1; done"; then
        on n1 sh -c 'for _ in 1 2; do ss -Htipn | grep -A1 python | grep -oE "[0-9.]+:[0-9]+ |bytes_(sent|received):[0-9]+" | xargs; sleep 2; done'
        ask "$1"
        slurm scancel --name="$1"
    fi
    finish "$1" && show
}

ends_for() { # MODE RANK PATTERN
    torch_job a kill=5 "$1" "$2"
    finish_soon a && killed_for a "$3"
}

@test "kill= ends an NCCL job with a rank that sleeps" { ends_for sleep 0 'rank 0 on n1 has kept 1 rank waiting.*\[rank-stuck\]'; }
@test "kill= ends an NCCL job with a rank that spins" { ends_for spin 1 'rank 1 on n2 has kept 1 rank waiting.*\[rank-stuck\]'; }
@test "kill= ends an NCCL job with a rank that is stopped" { ends_for stop 1 'rank 1 on n2 .*\[rank-stopped\]'; }
@test "kill= ends an NCCL job that deadlocks while it cleans up after an error" { ends_for cleanup 1 '\[(deadlock|rank-stuck)\]'; }

@test "a killed NCCL rank is named last" {
    torch_job a kill=5 kill 1
    finish_soon a
    failed
    ends_with 'rank 1 on n2 was the first to fail: .*SIGKILL.*\[rank-died\]'
}

@test "an index out of range in a GPU kernel is reported with its Xid" {
    torch_job a kill=5 index 1
    finish_soon a
    failed
    ends_with 'rank 1 on n2 was the first to fail: .*Xid [0-9]+ \[rank-died\]'
}

@test "a link that dies under NCCL is named" {
    torch_job a kill=5,net=data0 healthy
    wait_for a ^struck
    unplug data-n2
    finish_soon a
    killed_for a 'data0 .*n1,n2.*\[link-lost\]'
}

@test "NCCL jobs that write a checkpoint or compute are left alone" {
    torch_job a kill=5 checkpoint 1 15
    ran_in_silence a
    torch_job b kill=5 compute 1 12
    ran_in_silence b
}
