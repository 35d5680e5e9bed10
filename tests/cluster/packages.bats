#!/usr/bin/env bats
# Every way to install it.

load helpers

# Unoptimised, because what is tested here is the packaging, and each test builds everything once more.
setup() { export DEB_BUILD_OPTIONS=noopt CFLAGS=-O0 OUT=$BATS_TEST_TMPDIR; }

@test "the deb passes lintian, and in a clean tree runs 48 ranks under a fault; Slurm still works after its removal" {
    needs_namespaces
    make -s -C "$ROOT" deb BUILD="$OUT" >"$OUT/log" 2>&1 || fail "$(tail -n 30 "$OUT/log")"
    lintian --allow-root --fail-on error,warning "$OUT"/*.deb
    release=$(dpkg-query --show slurm-client | grep -oE '[0-9]+\.[0-9]+' | head -n 1)
    dpkg-deb --field "$OUT"/*.deb Depends | grep -q "(>= $release).*(<< "
    cp "$ROOT"/tests/rig/{rig,faults.bash} "$ROOT/tests/programs/installed-job" "$ROOT/examples/scatter/scatter.py" "$OUT"
    chmod 755 "$OUT"
    # shellcheck disable=SC2016 # the tree's shell expands it
    SHARE=$OUT run "$ROOT/tests/rig/tree" clean sh -ec '
        install() { apt-get -qq install -y --no-install-recommends ./*.deb >/dev/null; }
        install && ./installed-job /etc/slurm scatter
        apt-get -qq remove -y comm-tune >/dev/null && ./installed-job /etc/slurm stock
        install && ls /etc/slurm/plugstack.conf.d/*.conf
        apt-get -qq purge -y comm-tune >/dev/null && [ -z "$(find /etc/slurm -name "*comm-tune*")" ]'
    succeeded
    lines_with 48 '^scatter-ok'
    lines_with 2 '^n[12]$'
    silent
}

@test "the rpm needs its Slurm release, runs a job once installed, and keeps a site's edits" {
    printf '%%optflags -O0\n' >"$OUT/.rpmmacros"
    HOME=$OUT make -s -C "$ROOT" rpm BUILD="$OUT" >"$OUT/log" 2>&1 || fail "$(tail -n 30 "$OUT/log")"
    run rpm --query --package --list --requires "$OUT"/*.rpm
    for part in plugstack.conf.d/spank-comm-tune.conf /comm-tune.conf$ comm-tune.1 comm-tune.conf.5 spank-comm-tune.8 \
        libcommtune.3 completions/comm-tune '^slurm >= [0-9]' '^slurm < [0-9]'; do
        says "$part"
    done
    needs_namespaces
    cp "$ROOT"/tests/rig/{rig,faults.bash} "$ROOT/tests/programs/installed-job" "$ROOT/examples/scatter/scatter.py" "$OUT"
    chmod 755 "$OUT"
    # The tree is Debian's, so rpm knows none of the packages in it.
    # shellcheck disable=SC2016 # the tree's shell expands it
    SHARE=$OUT run "$ROOT/tests/rig/tree" clean sh -ec '
        rpm --install --nodeps ./*.rpm && rpm --verify --nodeps comm-tune
        echo "default = repair" >>/etc/slurm/comm-tune.conf
        rpm --reinstall --nodeps ./*.rpm && ./installed-job /etc/slurm variable
        rpm --erase comm-tune && ./installed-job /etc/slurm variable
        find /etc/slurm /usr -name "*comm[-_]tune*"'
    succeeded
    lines_with 2 '^n[12] .*data0'
    lines_with 2 '^n[12] unset'
    lines_with 1 '^/'
    says '^/etc/slurm/comm-tune.conf.rpmsave$'
}

@test "after git clone and make install the same job runs; a site's edits survive a reinstall and the uninstall" {
    needs_namespaces
    git -C "$ROOT" rev-parse HEAD &>/dev/null || skip "this is no git checkout"
    prefix=$(mktemp -d /tmp/comm-tune-prefix.XXXXXX) && chmod 755 "$prefix"
    git clone -q "file://$ROOT" "$OUT/clone"
    make() { env -u BUILD make -s -j2 -C "$OUT/clone" PREFIX="$prefix" "$@" >/dev/null; }
    make install
    cp "$ROOT"/tests/rig/{rig,faults.bash} "$ROOT/tests/programs/installed-job" "$ROOT/examples/scatter/scatter.py" "$OUT"
    run env -u BUILD -C "$OUT" ./installed-job "$prefix/etc/slurm" scatter
    echo 'default = observe' >>"$prefix/etc/slurm/comm-tune.conf"
    make install
    make uninstall
    left=$(find "$prefix" ! -type d)
    rm -r "$prefix"
    lines_with 48 '^scatter-ok'
    [ "$left" = "$prefix/etc/slurm/comm-tune.conf" ]
}

@test "without Slurm's headers it installs the launcher and the library, below DESTDIR alone" {
    make -s -C "$ROOT" install HAVE_SLURM= PREFIX=/home/user/.local DESTDIR="$OUT" >/dev/null
    prefix=$OUT/home/user/.local
    "$prefix/bin/comm-tune" plan --ntasks 1
    [ -z "$(find "$OUT" -name '*slurm*')" ]
    read -ra flags < <(PKG_CONFIG_SYSROOT_DIR=$OUT PKG_CONFIG_PATH=$prefix/lib/pkgconfig pkg-config --cflags --libs commtune)
    printf '#include <commtune.h>\nint main(void) { return !commtune_init_pmix(0, 0, 0); }\n' | cc -x c - "${flags[@]}" -o "$OUT/program"
    LD_LIBRARY_PATH=$prefix/lib "$OUT/program"
    make -s -C "$ROOT" uninstall PREFIX=/home/user/.local DESTDIR="$OUT"
    [ -z "$(find "$prefix" ! -type d)" ]
}
