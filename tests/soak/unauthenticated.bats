#!/usr/bin/env bats
# Others connect to a launch's ports on the rig, and look for its secret, while one node is held back.
# shellcheck disable=SC2016 # the rig's shells expand them

load helpers

listening_port() { on "$1" ss -Hltnp | awk '/"real"/ {sub(/.*:/, "", $4); print $4; exit}' | grep .; }

# The plugin's agent gets the job's variables on a socket, and the launcher's task prolog has them in its environment.
hold_n2_back() {
    cat >hold <<'SCRIPT'
#!/bin/sh
[ "$SLURMD_NODENAME" = n2 ] || exit 0
peek='import socket, sys; sys.stdout.buffer.write(socket.socket(fileno=0).recv(1 << 20, socket.MSG_PEEK))'
until [ -s "$RIG/work/secret" ]; do
    if [ "$1" = socket ]; then /usr/bin/python3 -c "$peek"; else env; fi |
        grep -aoE 'SLURM_COMM_TUNE_SECRET=[0-9a-f]+' | cut -d= -f2 | tr -d '\n' >"$RIG/work/secret"
done
until [ -e "$RIG/work/go" ]; do sleep 0.05; done
SCRIPT
    chmod +x hold
    wrap_helper n2:agent "RIG=$RIG $PWD/hold socket"
}

launch_under_flood() { # STARTER...
    rm -f go 'done' secret
    slurm "$@" -N2 sh -c 'echo $SLURMD_NODENAME $NCCL_SOCKET_IFNAME; env' >output 2>&1 3>&- &
    local launch=$!
    eventually listening_port n1
    eventually test -s secret
    on n2 "$PYTHON" "$ROOT/tests/programs/unauthenticated.py" "${SEED:-1}" "$(short_or_long 200 1500)" \
        10.77.0.250 "$(listening_port head)" 10.78.0.1 "$(listening_port n1)" 3>&- &
    on head ps -eww -o args >command-lines
    wait "$launch" || fail "$(<output)"
    touch 'done'
    wait $!
    run cat output
    lines_with 2 '^n[12] =data0$'
    never_says 'comm-tune: (warning|error)'
    grep -qxE '[0-9a-f]{64}' secret
    run grep -lFf secret output command-lines report.json "$RIG"/*.log "$RIG/syslog"
    [ "$status" = 1 ] || fail "the secret is in these, or one is missing"
}

@test "silent, slow, oversized and forged connections change nothing, and the secret shows nowhere" {
    needs_namespaces
    start_rig
    capture_log
    fault_slow_management
    fault_same_docker_address
    hold_n2_back
    for _ in $(seq "$(short_or_long 1 10)"); do
        launch_under_flood srun --comm-tune=strict,verbose,timeout=20,report=report.json
        launch_under_flood "$RIG/build/comm-tune" --tune=strict,verbose,timeout=20,report=report.json srun --task-prolog="$PWD/hold"
    done
    grep -q finding= "$RIG/syslog"
}
