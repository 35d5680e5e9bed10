# shellcheck shell=bash
# Each test here is short under `make test`, and long under `make soak`, which sets SOAK. SEED picks what it does.

# shellcheck source=tests/cluster/helpers.bash
. "$(dirname "${BASH_SOURCE[0]}")/../cluster/helpers.bash"

short_or_long() { if [ -n "${SOAK:-}" ]; then echo "$2"; else echo "$1"; fi; }
tell() { echo "# $*" >&3; }

# Sets $picked. It must not run in a subshell, where RANDOM starts anew.
# shellcheck disable=SC2034 # the tests read it
pick() { picked=${*:RANDOM % $# + 1:1}; }
