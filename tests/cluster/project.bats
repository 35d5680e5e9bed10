#!/usr/bin/env bats

load helpers

@test "the troubleshooting page has an entry for each finding, and no other" {
    diff <(sed -n 's/^FINDING([A-Z_]*, "\([^"]*\)".*/\1/p' "$ROOT/core/model/findings.def" | sort) \
        <(sed -n 's/^### //p' "$ROOT/docs/troubleshooting.md" | sort)
}

@test "bash completes commands, options and words" {
    # shellcheck source=etc/completion.bash
    . "$ROOT/etc/completion.bash"
    complete_line() {
        COMP_LINE=$1 COMP_POINT=${#1} COMPREPLY=()
        read -ra COMP_WORDS <<<"$1"
        COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
        _comm_tune || true
        echo "${COMPREPLY[*]}"
    }
    [ "$(complete_line 'comm-tune sn')" = snapshot ]
    [ "$(complete_line 'comm-tune check --q')" = --quick ]
    [ "$(complete_line 'comm-tune --tune=verbose,str')" = verbose,strict ]
    [ "$(complete_line 'comm-tune --tune=gpus=o')" = own ]
}
