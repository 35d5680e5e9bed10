# shellcheck shell=bash
# Runs the recipes of the user's guide exactly as printed. A recipe is a batch script: the first code block under its heading.
# shellcheck disable=SC2034 # the tests read status and output

recipe() { # HEADING
    awk -v heading="$1" '
        /^```/ { if (inside && found) exit; inside = !inside; next }
        !inside && /^#+ / { sub(/^#+ /, ""); found = $0 == heading }
        inside && found' "$ROOT/docs/${MANUAL:-guide}.md" | grep '' || { echo "docs/${MANUAL:-guide}.md has no recipe \"$1\"" >&2 && return 1; }
}

# Like `run`, for a batch script: sets $status and $output. A job that outlasts $LIMIT is cancelled, with status 124.
run_batch() { # FILE [SBATCH-ARGS...]
    local job end=$((SECONDS + ${LIMIT:-60}))
    : >"$1.out"
    job=$(slurm sbatch --parsable --output="$1.out" "${@:2}" "$1") || return
    # sbatch --wait looks only after 2, 10 and 42 s.
    while ((SECONDS < end)) && [ -n "$(slurm squeue -h -j "$job")" ]; do sleep 0.1; done
    status=$(slurm scontrol show job "$job" | awk -F'[=: ]+' '/JobState=(PENDING|RUNNING)/ { print 124; exit }
        / ExitCode=/ { print $NF ? 128 + $NF : $(NF - 1) }')
    output=$(tr -d '\0' <"$1.out") # Open MPI 5 prints NULs
    slurm scancel --user="$(id -un)"
    eventually has_no_jobs
}

# The same for a few lines of shell, on two nodes.
batch() { # SCRIPT [SBATCH-ARGS...]
    printf '#!/bin/bash\n%s\n' "$1" >job
    run_batch job -N2 --ntasks-per-node=1 "${@:2}"
}

run_recipe() { # HEADING [SBATCH-ARGS...]
    recipe "$1" >recipe.sbatch && run_batch recipe.sbatch "${@:2}"
}

# The same job without comm-tune: the recipe without its line `#SBATCH --comm-tune`.
run_stock_recipe() { # HEADING [SBATCH-ARGS...]
    recipe "$1" | grep -v '^#SBATCH --comm-tune' >stock.sbatch || return
    ! grep -q comm-tune stock.sbatch || fail "the recipe names comm-tune outside an #SBATCH line" || return
    run_batch stock.sbatch "${@:2}"
}
