#!/usr/bin/env bats
# What real launches write to the system log, and what stats makes of it.
# shellcheck disable=SC2016 # the tasks expand their own variables

load helpers

start() { # NODES POLICY...
    needs_namespaces
    start_rig "$1"
    capture_log
    plugin_arguments timeout=0.5 "${@:2}"
}

launch() { run slurm srun "$@" true && succeeded; }

# The output becomes the lines of the latest job.
last_lines() {
    local job
    job=$(slurm squeue -h -t all -S -i -o %i | head -n 1)
    eventually grep -q "job=$job " "$RIG/syslog"
    run grep "job=$job " "$RIG/syslog"
}

stats() { run_json comm-tune stats --json "$RIG/syslog"; }

@test "log=all gives each launch one line; under observe it says what repair then sets, and why" {
    start 3 default=observe log=findings
    launch -N3
    [ ! -s "$RIG/syslog" ]
    plugin_arguments default=observe log=all
    launch -N3
    last_lines
    lines_with 1 'finding=- severity=info nodes=- .* mode=observe .* cost_ms=[0-9]+ .*passed=n1,n2,n3 .*would_set=- '
    fault_same_docker_address
    plugin_arguments
    NODES=3 stock_never_finishes
    plugin_arguments default=observe
    launch -N3
    silent
    last_lines
    lines_with 1 'verdict=untouched .* nodes=- .* would_set="[^"]*OMPI_MCA_[^"]*" reason="[^"]*choice, docker0,'
    grep -oP 'would_set="\K[^"]*' <<<"$output" | tr ' ' '\n' | sort >announced
    plugin_arguments default=repair
    slurm srun -N3 sh -c '[ $SLURMD_NODENAME != n1 ] || env' | grep -E '^(OMPI_MCA|NCCL|UCX|GLOO|FI|MPIR|I_MPI)_' | sort | diff announced -
    last_lines
    stats
    holds '[.launches, .observed, .would_repair, .repairs, .suspects] == [3, 2, 1, 1, []]'
}

@test "nodes= holds a node only once others pass, and observe tells of no fallback" {
    start 3 default=observe log=all
    fault_data_firewalled
    launch -w n1,n2
    one_message warning network-fallback
    says 'repair would use mgmt0'
    never_says 'falling back'
    last_lines
    lines_with 1 ' nodes=- .* pairs=network-fallback:n1/n2 ports=n1/data0,n2/data0 passed=- '
    launch -w n2,n3
    NCCL_SOCKET_IFNAME=none GLOO_SOCKET_IFNAME=none launch -w n1,n3 --comm-tune=repair
    last_lines
    lines_with 1 'finding=setting-no-interface severity=[a-z]* nodes=- also=(-|[a-z:;-]*:) '
    stats
    holds '[.suspects[] | {nodes, ports, partners, uids}] == [{nodes: ["n2"], ports: ["data0"], partners: ["n1", "n3"], uids: [0]}]'
    launch -N3
    last_lines
    lines_with 1 ' nodes=n2 .* pairs=- ports=n2/data0 passed=n1,n3 '
}

@test "a firewall on the login node blames no compute node" {
    start 2 default=observe ports=61000-61010 join_timeout=1
    firewall head 'tcp dport 61000-61010 reject with tcp reset'
    launch -N2
    one_message warning not-checked
    last_lines
    lines_with 1 'finding=not-checked severity=warning nodes=- '
}

@test "watch's finding is logged, and makes no suspect of the node that a program failed on" {
    start 2 log=all
    run slurm srun -N2 --comm-tune=watch sh -c 'sleep 0.3; [ $SLURM_PROCID = 0 ] || exit 5'
    says 'rank-died'
    eventually grep -q event=watch "$RIG/syslog"
    last_lines
    lines_with 1 'finding=rank-died severity=error nodes=- .*message="rank 1 on n2 .* event=watch '
    stats
    holds '[.launches, .watch_reports, .suspects] == [1, 1, []]'
}

@test "stats reads what rsyslog and journalctl write" {
    start 2 default=observe log=all
    fault_dead_ib0
    {
        echo "module(load=\"imuxsock\" SysSock.Name=\"$PWD/rsyslog.socket\")"
        for format in File TraditionalFile SyslogProtocol23; do echo "*.* $PWD/$format.log;RSYSLOG_${format}Format"; done
    } >rsyslog.conf
    on head setsid -f /usr/sbin/rsyslogd -n -f rsyslog.conf -i NONE >/dev/null 2>&1 3>&-
    start_journal
    for socket in "$PWD/rsyslog.socket" "$RIG/journal/dev-log"; do
        eventually test -S "$socket"
        ln -sf "$socket" "$RIG/log"
        launch -N2
        on head logger -t sshd "$(sed -n 1p "$ROOT/tests/data/0.2.0/syslog.txt")"
    done
    eventually grep -q sshd SyslogProtocol23.log
    on head journalctl --sync
    for format in short short-iso short-full short-precise short-unix short-monotonic json; do
        on head journalctl -o "$format" >"$format.log"
    done
    on head journalctl -t comm-tune -o cat >cat.log
    for file in *.log; do
        echo "$file"
        run_json comm-tune stats --json --since 10min "$file"
        holds '[.launches, .would_repair, .lines.damaged] == [1, 1, 0]'
        run_json comm-tune stats --json --since "@$(($(date +%s) + 60))" "$file"
        holds '.launches == 0'
    done
}
