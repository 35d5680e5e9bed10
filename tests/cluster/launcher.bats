#!/usr/bin/env bats
# What only the launcher does. networks.bats and placement.bats run through it too.
# shellcheck disable=SC2016,SC2030,SC2031 # the tasks expand their own variables; each test is a subshell on purpose

export VIA=launcher
load helpers
load ssh

setup() {
    start_rig
    TUNE=$RIG/build/comm-tune
}

@test "srun: it picks --mpi where the user gave none, and needs no --" {
    run slurm "$TUNE" srun -N2 -n 4 "$PYTHON" scatter.py
    lines_with 4 '^scatter-ok [0-3] 4 '
    run slurm "$TUNE" --dry-run srun --mpi pmi2 true
    never_says pmix
}

@test "srun: a full path and a fork's name do as well" {
    ln -s "$(command -v srun)" yhrun
    for starter in "$(command -v srun)" ./yhrun; do
        run slurm "$TUNE" --tune=torch "$starter" -N2 printenv RANK
        lines_with 2 '^[01]$'
    done
}

@test "srun: with the plugin there too, the work is done once" {
    echo "required $RIG/build/comm_tune.so" >"$RIG/plugstack.conf"
    COMM_TUNE=on run slurm salloc -Q -N2 --comm-tune=verbose "$TUNE" srun --comm-tune=torch env
    lines_with 1 'comm-tune: plan for'
    lines_with 2 '^RANK='
    never_says SLURM_COMM_TUNE_
    COMM_TUNE=torch run slurm "$TUNE" --tune=off srun -N2 env
    never_says '^(RANK|SLURM_COMM_TUNE_)'
}

@test "input, output, status, descriptors and arguments pass through" {
    arguments=('' ' two  words ' '$(false)' "it's" '"' $'line\nbreak' $'\xff' : %x -- -mca a b --comm-tune '*' "\\")
    # A second -- behind a colon would start another program.
    [ "$(slurm "$TUNE" srun -- printf '[%s]' "${arguments[@]:0:8}" | od -c)" = "$(printf '[%s]' "${arguments[@]:0:8}" | od -c)" ]
    unset 'arguments[7]'
    expected=$(printf '[%s]' "${arguments[@]}" | od -c)
    for starter in 'srun -n1' 'mpirun -np 1'; do
        # shellcheck disable=SC2086 # two words and more
        [ "$(slurm "$TUNE" $starter -- printf '[%s]' "${arguments[@]}" | od -c)" = "$expected" ]
        # shellcheck disable=SC2086
        run slurm "$TUNE" $starter -- sh -c 'read -r line; echo "out $line"; echo err >&2; exit 7' <<<hello
        [ "$status" = 7 ]
        says '^out hello$'
        says '^err$'
    done
    # Counted by the shell itself: a pipeline would race with its closing of the pipe.
    count='test -S /proc/$$/fd/$PMI_FD && set -- /proc/$$/fd/* && echo $#'
    run slurm "$TUNE" srun -Q -N2 --mpi=pmi2 -- sh -c "$count"
    lines_with 2 '^[0-9]+$'
    [ "$output" = "$(slurm srun -Q -N2 --mpi=pmi2 sh -c "$count")" ]
}

@test "a signal to the launcher reaches the program" {
    on head sh -c 'echo $$ >pid; exec "$@"' - "$TUNE" srun -- sh -c 'trap "echo caught; exit 9" USR1; touch up; while :; do sleep 0.1; done' >out 3>&- &
    eventually test -e up
    on head kill -USR1 "$(<pid)"
    wait $! || status=$?
    [ "$status" = 9 ]
    grep -q caught out
}

@test "--dry-run prints a command that a shell reads back, and starts nothing" {
    run slurm "$TUNE" --dry-run srun -N2 --mpi=none -- printf '%s|' "it's" '$HOME' 'a b'
    [ -z "$(slurm squeue -h -t all)" ]
    run slurm sh -c "$output"
    says "^(it's\|\\\$HOME\|a b\|){2}$"
}

@test "bad command lines get one message that names the cause" {
    refused() { run slurm "$TUNE" "${@:2}" && failed && lines_with 1 comm-tune: && says "$1"; }
    refused "'-mca btl_tcp_if_include' has no value" mpirun -mca btl_tcp_if_include -mca btl ^openib -- true
    refused "'-x' has no value" mpirun -x -np 2 true
    refused "put -- before" srun --site-flag something true
    refused "expected srun, mpirun or another subcommand, not 'true'" true
    refused 'no program' srun -N2
    refused "unknown option 'fast'" --tune=fast srun true
    refused 'cannot find /nowhere/srun' /nowhere/srun true
    refused 'host file nowhere' mpirun --hostfile nowhere true
    refused 'program ./nothing is missing .* on n1,n2' srun -N2 -n4 ./nothing
    [ "$status" = 69 ]
}

@test "srun: a node without comm-tune at the same path is named, and the program starts nowhere" {
    needs_namespaces
    hide_helper_on n2
    run tuned on -N2 -- touch started
    failed
    one_message error host-unusable
    says "not at $TUNE on n2"
    [ ! -e started ]
}

@test "mpirun over ssh, with empty settings, runs under island_bridge" {
    start_sshd
    fault_island_bridge
    line=(mpirun -np 4 -H 'n1:2,n2:2' -x NCCL_SOCKET_IFNAME= -mca btl_tcp_if_include '')
    if mpirun --version | grep -q ' 4\.'; then # Open MPI 5 happens to avoid this bridge by itself
        LIMIT=4 from_n1 "${line[@]}" ./exchange
        never_says exchange-ok
    fi
    from_n1 "$TUNE" "${line[@]}" -- ./exchange
    ran
    silent
}

@test "mpirun: each rank gets its own node's values, from a host file, and the secret is on no command line" {
    start_sshd
    fault_slow_management
    rename n2 data0 enp5s0
    printf 'n1 slots=1 # first\n\nn2 slots=1\n' >hosts
    from_n1 "$TUNE" mpirun --hostfile hosts sh -c 'echo $(hostname) $NCCL_SOCKET_IFNAME; env; ps -eww -o args'
    says '^n1 =data0$'
    says '^n2 =enp5s0$'
    never_says '[0-9a-f]{64}'
}

@test "mpirun: -x and -mca are explicit settings, and -bind-to is kept" {
    start_sshd
    fault_island_bridge
    from_n1 "$TUNE" --tune=timeout=0.5 mpirun -H n1,n2 -mca btl_tcp_if_include virbr0 -- ./exchange
    stopped setting-unreachable
    from_n1 "$TUNE" mpirun -H n1,n2 -x NCCL_SOCKET_IFNAME=mgmt -- printenv NCCL_SOCKET_IFNAME
    lines_with 2 '^mgmt$'
    from_n1 "$TUNE" --dry-run mpirun -H n1,n2 -bind-to core true
    never_says 'bind-to none'
}

@test "mpirun: its daemons come up past a dead interface that it would try first" {
    start_sshd
    for node in n1 n2; do on "$node" ip link del data0; done
    for i in 1 2; do
        island "n$i" ib0 "10.1.0.$i/24"
        inside "n$i" ip neigh add "10.1.0.$((3 - i))" lladdr 02:00:00:00:00:09 dev ib0
        inside switch ip link del "mgmt-n$i"
        attach mgmt "n$i" mgmt0 "10.77.0.$i/24"
    done
    # To a file, since its ssh outlives it and would hold a pipe open.
    on n1 timeout -k 1 3 mpirun -H n1,n2 hostname >stock.out 2>&1 3>&- || true
    [ "$(grep -cx n2 stock.out)" = 0 ]
    from_n1 "$TUNE" mpirun -H n1,n2 ./exchange
    ran
}

@test "mpirun: a host that cannot be reached, or has no comm-tune, is named" {
    start_sshd
    host_entry n1 n9 10.77.0.9
    from_n1 "$TUNE" mpirun -H n1,n9 true
    stopped host-unusable
    says 'n9 cannot be reached'
    hide_helper_on n2
    from_n1 "$TUNE" mpirun -H n1,n2 true
    stopped host-unusable
    says "not at $TUNE on n2"
}

@test "mpirun inside an allocation, with several programs" {
    needs_namespaces
    fault_same_docker_address
    programs=(-np 1 ./exchange : -np 3 ./exchange)
    # Debian's Open MPI 5 cannot start several programs across nodes, with comm-tune or without.
    mpirun --version | grep -q ' 4\.' || programs=(-np 4 ./exchange)
    run slurm salloc -Q -N2 -n4 "$TUNE" mpirun "${programs[@]}"
    ran
    says 'exchange-ok 4 ranks'
    silent
}

@test "srun: an abbreviated option is read as srun reads it" {
    run slurm "$TUNE" --tune=torch srun --nodes 2 --job-n short -lc 1 sh -c 'echo $RANK $SLURM_JOB_NAME'
    lines_with 2 '^[01]: [01] short$'
    run slurm "$TUNE" --dry-run srun -lJshort true
    never_says job-name
}

@test "each subcommand's help describes it and each option that completion offers, and no other subcommand" {
    for command in check bench plan snapshot config; do
        run "$TUNE" "$command" --help
        succeeded
        says "^Usage: comm-tune $command"
        lines_with 1 'comm-tune (check|bench|plan|snapshot|config)'
        offered=$(sed -n "s/^    $command) choices='\(.*\)' ;;/\1/p" "$ROOT/etc/completion.bash")
        for option in ${offered% --} --help; do says "^ +(-., )?${option%=}[ ,].* [a-z]{3}"; done
    done
    run "$TUNE" --help
    for entry in --dry-run debug bind= check snapshot; do says "^ .*$entry.*  +[A-Za-z]"; done
    run slurm "$TUNE" srun --help
    says '^ +--tune '
    says '--ntasks-per-node'
    run "$TUNE" plan --ntasks 0
    says "ntasks takes a number from 1 .*see comm-tune plan --help"
}

@test "PATH comes before the current folder, as for srun" {
    printf '#!/bin/sh\necho planted\n' >hostname
    chmod +x hostname
    run slurm comm-tune srun hostname
    succeeded
    never_says planted
}
