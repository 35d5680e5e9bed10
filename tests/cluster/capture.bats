#!/usr/bin/env bats
# capture=FILE and replay. replay.bats has the tests that need no cluster.

load helpers

setup() {
    start_rig
    needs_namespaces
}

replays_as_reported() { # CAPTURE REPORT
    run comm-tune replay --json "$1"
    succeeded && silent && diff "$2" - <<<"$output"
}

@test "a capture gives the launch's report and message, for a repair and for a stop" {
    fault_mtu_black_hole
    run tuned capture=%s.json,report=repair.json,ignore=host-name -N2 --mpi=pmix -- ./exchange
    ran && says '^comm-tune: warning: '
    local message
    message=$(grep '^comm-tune: ' <<<"$output")
    replays_as_reported 0.json repair.json
    run comm-tune replay 0.json
    succeeded && says '^  use  mgmt0' && grep -qFx "$message" <<<"$output"
    run comm-tune plan --topology 0.json --ntasks 1 --json
    succeeded && holds '.tasks | length == 1'

    MASTER_ADDR=n2 run slurm comm-tune --tune=torch,capture=stop.capture,report=stop.json srun -N2 true
    [ "$status" = 69 ]
    replays_as_reported stop.capture stop.json
    holds '.verdict == "stop"'

    run slurm comm-tune check --quick --tune=capture=check.capture -- -N2
    run comm-tune replay check.capture
    succeeded && says '^  skip data0' && never_says differs
}

@test "a capture holds no secret and no unrelated variable or argument" {
    printf 'WANDB_ID = private-1\nNCCL_IB_TIMEOUT = 22\n' >mine.conf
    printf '#!/bin/sh\n# private-2\nNCCL_X=private-3\n' >task.sh
    printf '#!/bin/sh\n' >"$RIG/build/torchrun" && chmod +x "$RIG/build/torchrun"
    echo 'torchrun --nnodes=2 --rdzv_backend=c10d --rdzv_endpoint=n1 --rdzv_conf=key=private-4 x.py private-5' >>task.sh
    HF_TOKEN=private-6 EDITOR=private-7 NCCL_API_TOKEN=private-8 OMPI_MCA_plm_rsh_args=private-9 NCCL_IB_PKEY=3 \
        run tuned capture=capture.json,profile=./mine.conf -N2 -- sh task.sh private-10
    succeeded && silent
    output=$(<capture.json)
    never_says 'private-|HF_TOKEN|EDITOR|SLURM_|[0-9a-f]{32}'
    holds '.step.nodes[1].inventory | .rendezvous.framework == "torchrun" and
        (.settings | from_entries | .NCCL_IB_PKEY == "3" and .NCCL_IB_TIMEOUT == "22" and (.WANDB_ID | test("hidden")))'
    run comm-tune replay capture.json
    succeeded && never_says differs
}

@test "a capture that cannot be written stops no job" {
    run tuned strict,capture=missing/capture.json -N2 -- true
    succeeded && one_message warning report-unwritable
    says 'cannot write the capture missing/capture.json: .*No such file'
}
