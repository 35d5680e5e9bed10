#!/bin/bash
#SBATCH --nodes=5 --no-kill
# sbatch retry.sbatch SRUN-ARGS... PROGRAM...
# Runs the step on all nodes but one. If it hangs, it is ended, and runs again without the node at fault. It needs jq.
report=comm-tune-$SLURM_JOB_ID.json
bad=

for _ in 1 2 3; do
    srun --comm-tune="kill=${KILL:-600},report=$report" --nodes=$((SLURM_JOB_NUM_NODES - 1)) ${bad:+--exclude="$bad"} "$@"
    status=$?
    [ $status = 70 ] || break
    # A deadlock names no node, and there is only one spare.
    bad=$(jq -r --arg last "$bad" '.findings[0].nodes | select(length == 1)[0] // $last' "$report")
done
exit "$status"
