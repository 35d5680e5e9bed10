#!/usr/bin/env bats
# A site's way from observe to repair, as the administrator's guide describes it, and an upgrade from release 0.2.0.
# shellcheck disable=SC2016,SC2034,SC2154 # the tasks expand their own variables, the helpers read VIA, and pick sets $picked

load helpers

setup() { needs_namespaces; }

# Jobs of one to four nodes, by three users, some with mistakes of their own. Under `make test` there are fewer.
run_jobs() {
    local nodes size user
    for _ in $(seq "$(short_or_long 24 100)"); do
        pick 1 2 2 2 2 2 3 4 && size=$picked nodes=
        while ((size > 0)); do
            pick n{1..8}
            [[ $nodes == *$picked* ]] || nodes+=${nodes:+,}$picked size=$((size - 1))
        done
        pick 0 1 65534 && user=$picked
        pick A=1 A=1 A=1 A=1 NCCL_SOCKET_IFNAME=ib7 GLOO_SOCKET_IFNAME=ib7 NCCL_SOCKET_IFNAMES=data0
        run slurm setpriv --reuid="$user" --regid="$user" --clear-groups env "$picked" srun -w "$nodes" sh -c true
        succeeded
    done
}

# Runs the commands of one section of the guide as printed, and leaves their output in $output.
follow_guide() { # HEADING
    awk -v heading="$1" '/^## / { found = index($0, heading) } /^```/ { inside = $0 == "```sh"; next } found && inside' \
        "$ROOT/docs/administration.md" | grep '' >commands
    run slurm bash -eo pipefail commands
}

suspects() { on head journalctl --sync && run_json slurm sh -c 'journalctl | comm-tune stats --json'; }

@test "under observe, a mix of jobs makes stats name the one bad node, and none on a healthy cluster" {
    RANDOM=${SEED:-1}
    start_rig 8
    capture_log
    start_journal
    ln -sf "$RIG/journal/dev-log" "$RIG/log"
    printf 'default = observe\nlog = all\n' >"$RIG/comm-tune.conf"
    run_jobs
    suspects
    holds "[.launches, .would_repair, .suspects, .pairs] == [$(short_or_long 24 100), 0, [], []]"
    pick n{1..8} && bad=$picked
    pick "drop $bad 'iifname data0'" "inside switch ip link set data-$bad nomaster" "block_job_ports $bad 10.78.0.0/24 reject"
    tell "$picked"
    eval "$picked"
    sleep 1 && since=$(date +%s)
    run_jobs
    suspects
    holds "[.suspects[] | .nodes + .ports] == [[\"$bad\", \"data0\"]] and .pairs == []"
    run_json slurm sh -c "journalctl | comm-tune stats --json --since @$since"
    holds "[.suspects[].nodes[]] == [\"$bad\"] and .launches == $(short_or_long 24 100)"
    follow_guide 'Read the log'
    succeeded
    says "^  $bad data0: failed"
    [ -z "${SOAK:-}" ] || tell "$output"
    on head mount -t tmpfs metrics /var/lib
    on head mkdir -p /var/lib/prometheus/node-exporter
    follow_guide 'Export metrics'
    succeeded
    on head cat /var/lib/prometheus/node-exporter/comm-tune.prom | grep -q "^comm_tune_suspect_port{node=\"$bad\",port=\"data0\"} 1"
    echo 'default = repair' >"$RIG/comm-tune.conf"
    NODES=8 stock_exchange
    ran
}

@test "the guide's commands for testing an installation" {
    start_rig
    follow_guide Install
    succeeded
    says 'plan for n1,n2'
}

# Hosts get the release's plugin, its program, or both.
install_release() { # 'FILE...' HOST...
    local file host
    for host in "${@:2}"; do for file in $1; do on "$host" mount --bind "$RIG/release/$file" "$RIG/build/$file"; done; done
}

@test "every job starts during an upgrade from release 0.2.0, in any order" {
    local release=271ce34 files old
    [ -n "${SOAK:-}" ] || skip "builds the release, so it runs under make soak"
    git -C "$ROOT" cat-file -e "$release" 2>/dev/null || skip "needs the project's history"
    start_rig
    mkdir source && git -C "$ROOT" archive "$release" | tar -x -C source
    env -u BUILD make -s -j"$(nproc)" -C source CFLAGS=-O0 >/dev/null
    cp -r source/build "$RIG/release"
    # A package manager replaces the two files one after the other.
    for files in 'comm-tune comm_tune.so' comm-tune comm_tune.so; do
        for old in head 'n1 n2' n1 n2 'head n1' 'head n2'; do
            echo "the release's $files on $old"
            # shellcheck disable=SC2086 # several hosts
            install_release "$files" $old
            # The plugin of 0.2.0 cannot report that its agent failed, so the other nodes wait for the timeout.
            [ "$files" != comm_tune.so ] || echo "join_timeout = 2" >"$RIG/comm-tune.conf"
            for mode in observe repair; do
                plugin_arguments "default=$mode"
                LIMIT=10 stock_exchange
                ran
            done
            for VIA in plugin launcher; do
                LIMIT=10 exchange
                ran
                # The launcher uses no plugin.
                if [ "$VIA $files" = "launcher comm_tune.so" ]; then silent; else one_message warning not-checked; fi
            done
            for host in $old; do for file in $files; do on "$host" umount -l "$RIG/build/$file"; done; done
        done
    done
}
