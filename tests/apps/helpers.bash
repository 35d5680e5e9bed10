# shellcheck shell=bash
# Tests with unmodified third-party programs, which `make test-apps` runs.

# shellcheck source=tests/cluster/helpers.bash
. "$(dirname "${BASH_SOURCE[0]}")/../cluster/helpers.bash"
# shellcheck source=tests/cluster/recipes.bash
. "$ROOT/tests/cluster/recipes.bash"

# Puts a conda-forge environment first in PATH, and its folder in $APP. Call it after start_rig, so that only jobs see it.
use_environment() { # NAME PACKAGE...
    APP=$("$ROOT/tests/apps/environment" "$@" 3>&-) || return
    export APP PATH=$APP/bin:$PATH
    export DO_NOT_TRACK=1 HF_HUB_OFFLINE=1 HF_HUB_DISABLE_TELEMETRY=1 RAY_USAGE_STATS_ENABLED=0
}
