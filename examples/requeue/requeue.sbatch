#!/bin/bash
#SBATCH --nodes=2 --requeue --open-mode=append
# sbatch requeue.sbatch SRUN-ARGS... PROGRAM...
# Where comm-tune stops the step because of some nodes, the job goes back to the queue without them. It needs jq.
report=comm-tune-$SLURM_JOB_ID.json
most_restarts=3

rm -f "$report"
srun --comm-tune=report="$report" "$@"
status=$?

# A finding that names every node, such as a wrong setting, is not cured by other nodes.
# shellcheck disable=SC2016 # jq expands it
culprits=$(jq -r '(.nodes | length) as $all | .findings[0].severity as $worst | select(.verdict == "stop")
    | [.findings[] | select(.severity == $worst) | .nodes[]] | unique | select(length < $all) | join(",")' "$report")
if [ -z "$culprits" ] || [ "${SLURM_RESTART_COUNT:-0}" -ge $most_restarts ]; then
    exit $status
fi

excluded=$(scontrol show job "$SLURM_JOB_ID" | sed -n 's/.*ExcNodeList=\([^ (]*\).*/\1/p')
echo "Requeueing without $culprits"
# Only a pending job can be changed, and requeueing ends this script: it has KillWait seconds to finish.
trap '' TERM
scontrol requeuehold "$SLURM_JOB_ID"
scontrol update JobId="$SLURM_JOB_ID" ExcNodeList="$culprits${excluded:+,$excluded}"
scontrol release "$SLURM_JOB_ID"
