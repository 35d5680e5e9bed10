#!/usr/bin/env bats
# comm-tune stats on written logs. site_log.bats has it read those of real launches.

load helpers

setup() {
    cd "$BATS_TEST_TMPDIR" || return
    PATH=$BUILD:$PATH
    export TZ=UTC
    job=0
}

fields() { # FINDING NODES PAIRS PASSED
    printf 'job=%s step=0 uid=%s verdict=untouched finding=%s severity=info nodes=%s also=- message="text" event=launch ' \
        $((++job)) "${USER_ID:-1000}" "$1" "$2"
    printf 'time=%s mode=observe by=site log=all cost_ms=%s pairs=%s ports=%s passed=%s extras=- would_set=- reason=-\n' \
        "${TIME:-1700000000}" "${COST:-5}" "$3" "${PORTS:--}" "$4"
}

logged() { printf '2026-03-01T10:00:00.123456+00:00 login comm-tune[77]: ' && fields "$@"; }
passes() { for nodes; do logged - - - "$nodes"; done; }
fails() { for pair; do logged network-fallback - "network-fallback:$pair" -; done; }

released() { # FINDING NODES...
    for nodes in "${@:2}"; do
        echo "Mar  1 10:00:00 login comm-tune[77]: job=$((++job)) step=0 uid=7 verdict=plan finding=$1 severity=warning nodes=$nodes also=- message=\"text\""
    done
}

stats() { run_json comm-tune stats --json "$@"; }
suspects_are() { stats log && holds "[.suspects[].nodes[]] | sort | join(\",\") == \"$1\""; }

@test "stats: a node that fails with partners that pass is the suspect, in any order of the lines" {
    { fails n1/n5 && passes n1,n2; } >log
    suspects_are ''
    holds '.pairs[0].nodes == ["n1", "n5"]'
    USER_ID=1001 PORTS=n2/ib0,n5/mlx5_3:1 fails n2/n5 >>log
    suspects_are n5
    holds '.suspects[0] | .uids == [1000, 1001] and .ports == ["mlx5_3:1"] and .confirmed and .partners == ["n1", "n2"]'
    holds '.pairs == []'
    tac log >reversed && mv reversed log
    suspects_are n5
}

@test "stats: two bad nodes do not make a suspect of the healthy ones that both failed with" {
    { passes 'n[1-8]' && fails n{1,2,3,4}/n{7,8} n7/n8 && passes 'n[1-6]'; } >log
    suspects_are n7,n8
    { fails n1/n7 n1/n8 n2/n7 n3/n8 && passes n1,n2,n3; } >log
    suspects_are n7,n8
}

@test "stats: a fault of the whole cluster, an outage and two separate switches name no node" {
    fails n1/n{2,3,4,5} >log
    suspects_are ''
    { passes 'n[1-40]' && fails n1/n2 n10/n11 n12/n13 n14/n15 n16/n17 n1/n3 && passes 'n[1-40]'; } >log
    suspects_are ''
    { passes 'n[1-4]' && fails n{1,2,3,4}/n5 && passes 'n[5-8]' && fails n{1,2,3,4}/n{6,7,8}; } >log
    suspects_are ''
}

@test "stats: the lines of release 0.2.0 count, but not the healthy nodes that they name" {
    { released network-fallback n1,n5 n2,n5 && released not-checked n1 n2,n3 && released no-network 'n[1-8]' n1,n2,n3 &&
        released setting-no-interface n4; } >log
    suspects_are ''
    holds '.launches == 7 and (.all_launches_logged | not) and .cost_ms == null'
    { released network-fallback n5,n6 && released gpu-missing n7,n8 && released rail-lost n9; } >>log
    suspects_are n5,n7,n8,n9
    holds '.suspects[0] | .nodes == ["n5"] and (.confirmed | not)'
    stats "$ROOT/tests/data/0.2.0/syslog.txt"
    holds '.launches == 3 and .repairs == 1 and .stops == 2 and .suspects == []'
}

@test "stats: every form of log gives the same result, and --since goes by its time" {
    while IFS= read -r start; do
        { printf '%s' "${start:+$start }" && TIME=1772359200 fields - - - n1,n2; } >log
        stats --since '2026-03-01 09:59' log
        holds '.launches == 1'
        stats --since 2026-03-01T11:01+01:00 log
        holds '.launches == 0 and .lines.damaged == 0'
    done <<'STARTS'
2026-03-01T12:00:00.123456+02:00 login comm-tune[77]:
2026-03-01T05:00:00-0500 login comm-tune[77]:
Sun 2026-03-01 10:00:00 UTC login comm-tune[77]:
1772359200.000001 login comm-tune:
<14>1 2026-03-01T10:00:00Z login comm-tune 77 - -
[ 1234.5678] login comm-tune[77]:
<14>comm-tune[77]:

STARTS
    for hours in 1 30 $((200 * 24)); do echo "$(LC_ALL=C date -d "-$hours hours" '+%b %e %T') login comm-tune[7]: $(fields - - - -)"; done >log
    for case in 2h:1 '2 days ago:2' now-1week:2 300d:3 @1:3 1970-01-01:3; do
        stats --since "${case%:*}" log
        holds ".launches == ${case#*:}"
    done
    passes n1,n2 n1,n3 >plain
    { printf '\357\273\277' && sed 's/$/\r/' plain | head -c -2; } >saved
    diff <(comm-tune stats plain) <(comm-tune stats <saved)
}

@test "stats: damaged lines are counted, and other programs' lines are not taken for its own" {
    whole=$(logged gpu-missing n9 - -)
    {
        passes n1,n2
        echo "Mar  1 10:00:00 login sshd[9]: Invalid user ${whole#*login }"
        echo 'Mar  1 10:00:00 login slurmctld[9]: job=4 is done'
        for length in 70 140 200 $((${#whole} - 9)); do echo "${whole:0:length}"; done
        echo "${whole/uid=1000/uid=-1}"
        echo "${whole/ also=/ nodes=n8 also=}"
        printf '%s\0%s\n' "${whole:0:150}" "${whole:150}"
        echo "${whole/text/$(head -c 300000 /dev/zero | tr '\0' x)}"
        printf '\0\0\0' && passes n1,n2
    } >log
    suspects_are ''
    holds '.launches == 2 and .lines == {read: 12, used: 2, damaged: 8, undated: 0}'
}

@test "stats: no text from the log reaches a terminal, JSON or a metric unchecked" {
    {
        logged gpu-missing $'n1\e[2J' - -
        logged 'made-up"}' - - -
        logged made-up - - -
        PORTS=$'n2/a"b,n2/\e[31m,n2/ib0' logged gpu-missing n2,--all - -
        logged - - - - | sed $'s/would_set=- reason=-/would_set="A=\e]0;x\a\xff B\\\\{=1" reason="\e[1m"/'
    } >log
    suspects_are n2
    holds '.suspects[0].ports == ["ib0"] and .lines.damaged == 2 and [.would_change.variables[].name] == ["A"]'
    holds '[.findings[].name] == ["gpu-missing", "unknown"]'
    run comm-tune stats log
    never_says $'[\e\a\xff]'
    comm-tune stats --prometheus log | promtool check metrics
}

@test "stats: the launch cost's median and 99th percentile" {
    for COST in $(seq 200 -1 1); do passes n1,n2; done >log
    stats log
    holds '.cost_ms == {median: 100, p99: 198}'
}

@test "stats: a log with more nodes than it can hold is said to be incomplete" {
    passes 'a[1-60000]' 'b[1-60000]' >log
    { fails n1/n5 && logged gpu-missing n9 - -; } >>log
    suspects_are n9
    holds .limit_reached
}

@test "stats: wrong usage and unreadable files name their cause" {
    passes n1,n2 | gzip >log.gz
    for case in '2:--since soon:takes a time' '2:--since 2026-02-30:takes a time' '2:--json --prometheus:exclude each other' \
        '1:missing:open failed: No such file' '1:.:Is a directory' '1:log.gz:zcat -f'; do
        IFS=: read -r expected arguments message <<<"$case"
        # shellcheck disable=SC2086 # several arguments
        run comm-tune stats $arguments </dev/null
        [ "$status" = "$expected" ] || fail "expected status $expected"
        says "$message"
    done
    stats </dev/null
    holds '.launches == 0'
}

@test "promtool accepts the metrics, and the example alerts fire on them and on nothing else" {
    { fails n1/n5 n2/n5 n3/n4 && passes n1,n2 && logged not-checked - - -; } >log
    comm-tune stats --prometheus log >stats.prom
    promtool check metrics <stats.prom
    comm-tune stats --prometheus </dev/null | promtool check metrics
    grep -qx 'comm_tune_launches_total 5' stats.prom
    grep -o 'comm_tune_[a-z_]*' "$ROOT/examples/prometheus/alerts.yml" | while read -r name; do grep -q "^${name}[ {]" stats.prom; done
    promtool test rules "$ROOT/tests/data/alerts-test.yml"
}
