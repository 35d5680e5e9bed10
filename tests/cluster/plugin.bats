#!/usr/bin/env bats
# The option in every place that Slurm offers it. `torch` gives each task a RANK, which shows that comm-tune ran.
# shellcheck disable=SC2016 # the tasks expand their own variables

load helpers

setup() { start_rig; }

batch() { # SCRIPT SBATCH-ARGS...
    run slurm sbatch -Q --wait -o batch.out "${@:2}" --wrap "$1"
    output+=$(cat batch.out 2>/dev/null)
}

@test "the plugin is off until a job asks" {
    unset "${!COMM_TUNE@}" "${!NCCL_@}" # srun would pass on the caller's own
    run slurm srun -N2 env
    succeeded
    never_says 'COMM_TUNE|NCCL_'
}

@test "the plugin links libc alone, and exports only SPANK's names" {
    run sh -c "objdump -p '$BUILD/comm_tune.so' | grep NEEDED | grep -vE 'lib(c|dl|pthread)\.so|ld-linux'"
    [ -z "$output" ]
    run sh -c "nm -D --defined-only '$BUILD/comm_tune.so' | grep -vE ' (slurm_spank_|plugin_|spank_plugin_version)'"
    [ -z "$output" ]
}

@test "a bad option or value is refused before anything is queued" {
    for command in 'srun' 'salloc' 'sbatch --wrap'; do
        read -ra words <<<"$command"
        run slurm "${words[0]}" --comm-tune=verbsoe "${words[@]:1}" true
        failed
    says "comm-tune: error: .*'verbsoe'.*on, strict, repair, observe, off, verbose"
        COMM_TUNE=timeout=soon run slurm "${words[@]}" true
        failed
    says "COMM_TUNE: timeout= takes seconds"
    done
    run slurm srun --comm-tune=ignore=nothing true
    failed
    says 'no-network'
    [ -z "$(slurm squeue -h -t all)" ]
}

@test "COMM_TUNE does the same, and the command line beats it" {
    COMM_TUNE=torch run slurm srun -N2 printenv RANK
    lines_with 2 '^[01]$'
    COMM_TUNE=torch variable off RANK
    lines_with 2 unset
    COMM_TUNE=off variable torch RANK
    says '^n2 1$'
}

@test "on sbatch and salloc it covers every srun inside, and leaves the script alone" {
    batch 'echo script ${RANK-alone}; srun printenv RANK; srun printenv RANK; srun --comm-tune=off printenv RANK; true' \
        -N2 --comm-tune=torch
    says '^script alone$'
    lines_with 4 '^[01]$'
    run slurm salloc -Q -N2 --comm-tune=torch srun printenv RANK
    lines_with 2 '^[01]$'
}

@test "it works under --export=NONE" {
    variable torch RANK --export=NONE
    says '^n2 1$'
    inner="SLURM_CONF=$RIG/slurm.conf /usr/bin/srun /usr/bin/printenv RANK"
    batch "$inner" -N2 --export=NONE --comm-tune=torch
    lines_with 2 '^[01]$'
    COMM_TUNE=torch batch "$inner" -N2 --export=NONE
    lines_with 2 '^[01]$'
}

@test "it works with --pty" {
    run slurm script -qec 'srun -N2 --pty --comm-tune=torch printenv WORLD_SIZE' /dev/null </dev/null
    succeeded
    says '2'
}

@test "an ordinary user's job is repaired, by an agent that has no id but the user's" {
    needs_namespaces
    fault_island_bridge
    wrap_helper 'n?:agent' "grep -E '^(Uid|Gid|Groups|CapPrm)' /proc/self/status >$PWD/ids-\$SLURMD_NODENAME"
    run slurm setpriv --reuid=65534 --regid=65534 --clear-groups srun -N2 --mpi=pmix --comm-tune ./exchange
    ran
    silent
    run cat ids-n1
    lines_with 2 '^[UG]id:(\s65534){4}$'
    says '^CapPrm:\s0+$'
    never_says '^Groups:.*\b0\b'
}

@test "the session's variables never reach a task" {
    run tuned on -N2 -- env
    succeeded
    never_says '^SLURM_COMM_TUNE_'
}

@test "a one-node step gets no interface variables" {
    run tuned on -N1 -n2 -- env
    succeeded
    never_says '^(NCCL|UCX|GLOO)_'
}

@test "an outer step's values are no explicit settings in a nested one, and the job's own are restored" {
    needs_namespaces
    nested() { run tuned net=data0,torch -N2 -- sh -c "[ \$RANK = 1 ] || srun --overlap -N2 $1"; }
    nested '--comm-tune=net=mgmt0 printenv GLOO_SOCKET_IFNAME'
    lines_with 2 '^mgmt0$'
    NCCL_SOCKET_IFNAME=^lo nested '--comm-tune=off env'
    lines_with 2 '^NCCL_SOCKET_IFNAME=\^lo$'
    never_says '^(GLOO_|RANK|MASTER_|COMM_TUNE_APPLIED)'
}

@test "steps that run side by side keep apart" {
    run slurm salloc -Q -N2 -n16 --comm-tune=strict sh -c \
        'for i in 1 2 3 4; do srun --overlap -N2 -n2 --mpi=pmix ./exchange & done; wait'
    silent
    lines_with 4 '^exchange-ok'
}

@test "a heterogeneous step is checked as a whole" {
    needs_namespaces
    fault_island_bridge
    heterogeneous_exchange --comm-tune
    run slurm srun -Q --comm-tune=torch -N1 -n2 printenv WORLD_SIZE : -N1 printenv WORLD_SIZE
    succeeded
    lines_with 3 '^3$'
}

@test "an mpirun whose ranks cannot be checked runs the same, with one note" {
    needs_namespaces
    teardown
    start_rig 3
    batch 'OMPI_MCA_orte_fork_agent=env mpirun --bind-to none ./exchange' -N3 --comm-tune
    ran
    one_message note mpirun-daemons
}

@test "verbose gives the reason for each choice, and report= writes it all as JSON" {
    needs_namespaces
    fault_data_firewalled
    run tuned verbose,report=plan-%j.%s.json -N2 -- true
    says 'use +mgmt0 .*passed'
    says 'skip data0 .*failed'
    says 'set +NCCL_SOCKET_IFNAME==mgmt0 +\('
    jq -e '.verdict == "plan" and .findings[0].name == "network-fallback" and
        .nodes[1].variables.GLOO_SOCKET_IFNAME == "mgmt0" and [.networks[].result] == ["passed", "failed"]' plan-1.0.json
}

traces_each_phase() {
    local ms='[0-9]+\.[0-9] ms'
    succeeded
    for phase in join inventory 'probe and plan' commit; do
        lines_with 1 "^comm-tune: debug: coordinator at $ms: $phase took $ms"
    done
    for node in n1 n2; do
        for phase in connect inventory probe plan commit bind; do
            lines_with 1 "^comm-tune: debug: $node at $ms: $phase took $ms"
        done
    done
    lines_with 2 'task [01] on CPUs [0-9,-]+; exec follows$'
}

@test "debug traces each phase on each node, with the plugin and the launcher, and only when asked" {
    needs_namespaces
    for via in plugin launcher; do
        VIA=$via run tuned debug -N2 -- true
        traces_each_phase
        VIA=$via run tuned on -N2 -- true
        silent
    done
    COMM_TUNE=debug run slurm srun -N2 true
    traces_each_phase
    run slurm comm-tune check --tune=debug -- -N2
    says 'debug: coordinator .* bandwidth test took'
}

@test "debug shows the failed call and its error code for a probe" {
    needs_namespaces
    on n2 nft 'add table inet f; add chain inet f i { type filter hook input priority 0; };
        add rule inet f i iifname data0 meta l4proto tcp reject with tcp reset'
    run tuned debug -N2 -- true
    succeeded
    says 'debug: coordinator .* TCP probe from n1 to n2 \([0-9.]+\): connect.* failed: Connection refused, code 111'
}

@test "debug shows why a node got no verdict" {
    needs_namespaces
    inject_signal n2:agent KILL before inventory
    run tuned debug -N2 -- true
    succeeded
    says 'debug: coordinator .* lost n2: Connection reset'
    says 'debug: n2 .* was killed by signal 9'
}

@test "a report that cannot be written costs a warning, and not the job" {
    run tuned report=/nowhere/plan.json -N2 -- true
    succeeded
    one_message warning report-unwritable
}

@test "a setting's text stays text" {
    needs_namespaces
    GLOO_SOCKET_IFNAME=$'$(touch ran)"\ncomm-tune: forged\033[2J\xff' variable strict,report=plan.json RANK
    [ "$status" = 69 ]
    [ ! -e ran ]
    lines_with 1 '^comm-tune:'
    never_says $'\033'
    jq -e '.verdict == "stop"' plan.json
}

@test "the scatter example's sbatch script runs" {
    run slurm sbatch --wait -o scatter.out scatter.sbatch
    [ "$(grep -c scatter-ok scatter.out)" = 4 ]
}
