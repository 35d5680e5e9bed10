#!/usr/bin/env bats

load helpers

@test "the troubleshooting page has an entry for each finding, and no other" {
    diff <(sed -n 's/^FINDING([A-Z_]*, "\([^"]*\)".*/\1/p' "$ROOT/core/base/findings.def" | sort) \
        <(sed -n 's/^### //p' "$ROOT/docs/troubleshooting.md" | sort)
}

@test "an installed copy works, builds a program through pkg-config, and can be removed" {
    prefix=$BATS_TEST_TMPDIR/prefix
    make -s -C "$ROOT" install PREFIX="$prefix"
    "$prefix/bin/comm-tune" plan --ntasks 1
    [ "$(strings "$prefix/lib/slurm/comm_tune.so" | grep -c "^$prefix/bin/comm-tune")" = 1 ]
    read -ra flags < <(PKG_CONFIG_PATH=$prefix/lib/pkgconfig pkg-config --cflags --libs commtune)
    printf '#include <commtune.h>\nint main(void) { return !commtune_init_pmix(0, 0, 0); }\n' | cc -x c - "${flags[@]}" -o "$prefix.out"
    LD_LIBRARY_PATH=$prefix/lib "$prefix.out"
    make -s -C "$ROOT" uninstall PREFIX="$prefix"
    [ -z "$(find "$prefix" ! -type d)" ]
}
