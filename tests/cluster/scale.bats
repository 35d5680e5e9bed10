#!/usr/bin/env bats
# The real coordinator with simulated agents. `make bench` has more of them, and times them.

load helpers

simulate() { run "$BUILD/tests/simulated_agents" "$BUILD/comm-tune" "$@"; }

@test "more simulated nodes than the usual limit of open files agree on a plan, in silence" {
    [ "$(ulimit -Hn)" -ge 2048 ] || skip "the hard limit of open files is too low"
    simulate 1100
    succeeded
    says '^plan '
    silent
}

@test "a fault on many simulated nodes is one short message, and offers no list that was cut" {
    simulate 400 100
    says '^stop '
    one_message error no-network
    says 'n\[1,5,9,.* and [0-9]+ more cannot be reached'
    never_says 'exclude=.* more'
    [ "${#lines[@]}" -le 21 ]
}
