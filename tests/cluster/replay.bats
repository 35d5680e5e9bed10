#!/usr/bin/env bats
# replay, on the captures in tests/data/captures and on damaged ones.

load helpers

setup() {
    cd "$BATS_TEST_TMPDIR" || return
    SAMPLE=$ROOT/tests/data/captures/mtu-black-hole.json
}

replay() { run "$BUILD/comm-tune" replay "$@"; }

is_refused() { # PATTERN
    replay bad.json
    [ "$status" = 1 ] && [ "${#lines[@]}" = 1 ] || fail "expected status 1 and one line" || return
    says "^comm-tune: error: cannot replay bad.json: $1"
}

# A later release may add findings and variables, so only the recorded ones are compared.
@test "each stored capture gives its recorded decision" {
    for capture in "$ROOT"/tests/data/captures/*.json; do
        run_json "$BUILD/comm-tune" replay --json "$capture"
        succeeded
        holds "$(jq -c .decision "$capture") as \$old | .verdict == \$old.verdict and
            \$old.findings - [.findings[] | {name, severity, nodes}] == [] and
            ([.findings[] | select(.severity != \"info\") | .name] - [\$old.findings[].name] == []) and
            ([.nodes, \$old.variables] | transpose | all(.[0].variables == .[0].variables + .[1]))"
    done
}

@test "replay decides again, and says when the result differs" {
    jq 'del(.step.nodes[].probe_results.failures)' "$SAMPLE" >healthy.json
    replay healthy.json
    succeeded && says '^  use  data0' && says 'note: this differs .* findings, variables$'
}

@test "a capture that was reformatted, or has unknown fields, gives the same plan" {
    replay "$SAMPLE"
    local expected=$output
    { printf '\xef\xbb\xbf' && jq '.later = 1 | .options.ignore += ["later"] | .step.nodes[0].later = {}' "$SAMPLE" |
        sed 's/$/\r/'; } >saved.json
    replay saved.json
    succeeded && [ "$output" = "$expected" ]
}

@test "a damaged, newer or other file is refused with its cause" {
    is_refused 'open failed: No such file'
    : >bad.json && is_refused 'it is empty'
    for size in 1 100 2000; do
        head -c $size "$SAMPLE" >bad.json && is_refused 'it is truncated'
    done
    gzip <"$SAMPLE" >bad.json && is_refused 'it is compressed'
    iconv -t UTF-16 "$SAMPLE" >bad.json && is_refused 'it is UTF-16'
    echo text >bad.json && is_refused 'it is damaged, or not a capture: line 1'
    cp "$ROOT/tests/data/snapshot-1.json" bad.json && is_refused 'it is JSON, but not a comm-tune capture'
    truncate -s 257M bad.json && is_refused '.*limit'
    while IFS='#' read -r change cause; do
        jq "$change" "$SAMPLE" >bad.json && is_refused "$cause"
    done <<'END'
.version = 2 | .release = "9.0"#it has format version 2, from a newer release \(9.0\)
.version = "1"#it is damaged: "version"
del(.options)#it is damaged: "mode"
del(.step)#it is damaged: it has no nodes
.step.nodes[1] = {}#it is damaged: node 2 lacks
.step.nodes[0].tasks = -1#it is damaged: "tasks"
.step.nodes[1].inventory.endpoints[0].interface = 99#it is damaged: node 2: endpoint 0
END
    replay
    [ "$status" = 2 ]
}
