# shellcheck shell=bash
# Jobs that hang later: tests/programs/stall.c and stall.py. Each runs in the background, with its output in NAME.out.
# shellcheck disable=SC2034,SC2154 # the tests read status and output

start_hang_rig() { # NODES
    start_rig "$1"
    cp "$BUILD/tests/stall" "$ROOT/tests/programs/stall.py" .
    # PyTorch 1.13's torchrun fails on Python 3.11 unless its workers' output is redirected.
    export PET_REDIRECTS=1 PET_TEE=1 OMP_NUM_THREADS=1
}

# Each line of NAME.times is one of NAME.out, after the time at which it was printed.
start_job() { # NAME COMMAND...
    rm -f "$1.status" && : >"$1.out"
    {
        { "${@:2}" && echo 0 >"$1.ended" || echo $? >"$1.ended"; } 2>&1 | tee "$1.out" |
            while IFS= read -r line; do echo "$EPOCHREALTIME $line"; done >"$1.times"
        mv "$1.ended" "$1.status"
    } </dev/null >/dev/null 2>&1 3>&- &
}

mpi_job() { start_job "$1" tuned "$2" -J "$1" -N"${NODES:-3}" --mpi=pmix -- ./stall "${@:3}"; } # NAME OPTIONS MODE...
torch_job() { start_job "$1" tuned "torch,$2" -J "$1" -N"${NODES:-3}" ${GRES:+"$GRES"} -- "$PYTHON" stall.py "${@:3}"; }
stock_job() { start_job "$1" slurm srun -J "$1" -N"${NODES:-3}" --mpi=pmix ./stall "${@:2}"; } # NAME MODE...

output_of() { output=$(<"$1.out") status=$(cat "$1.status" 2>/dev/null || echo running); }

# Waits until the job has printed that, or has ended.
wait_for() { # NAME PATTERN
    until grep -qE -- "$2" "$1.out" || [ -e "$1.status" ]; do sleep 0.1; done
    output_of "$1" && says "$2"
}

finish() { # NAME
    until [ -e "$1.status" ]; do sleep 0.1; done
    output_of "$1"
}

still_runs() { output_of "$1" && { [ "$status" = running ] || fail "expected that the job still runs"; }; }
cancel() { slurm scancel --name="$1" && finish "$1"; }
job_id() { slurm squeue -h -o %A --name="$1"; }
why() { run slurm comm-tune why "${@:2}" "$(job_id "$1")"; } # NAME [--json]

first_line() { [[ $(grep -m1 -E '(^| )comm-tune:' <<<"$output") =~ $1 ]] || fail "expected first: $1"; }

# Nothing but the report's own indented lines may follow it.
ends_with() { [[ $(grep -v '^  ' <<<"$output" | tail -n 1) =~ ^comm-tune:.*$1 ]] || fail "expected last: $1"; }

killed_for() { # NAME PATTERN
    finish "$1" && first_line "$2" && ends_with "$2" && { [ "$status" = 70 ] || fail "expected status 70"; }
}

ran_in_silence() { finish "$1" && succeeded && says '^stall-ok' && silent; }

signal_node() { # SIGNAL NODE
    # shellcheck disable=SC2016 # the node's shell expands them
    on "$2" sh -c 'kill -s "$0" $(pgrep --ns $$ --nslist net | grep -vx $$) 2>/dev/null || true' "$1"
}

unplug() { inside switch ip link set "$1" nomaster; }       # such as data-n2
plug() { inside switch ip link set "$1" master "${1%-*}"; }
