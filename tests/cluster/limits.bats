#!/usr/bin/env bats
# Low resource limits, scarce ports, NAT, stalled file systems and comm-tune's own limits. Each job runs without comm-tune first.
# shellcheck disable=SC2016 # the tasks expand their own variables

load helpers
bats_require_minimum_version 1.5.0

start() {
    needs_namespaces
    start_rig
}

SHOW='echo $SLURMD_NODENAME ${GLOO_SOCKET_IFNAME-unset}'
planned() { succeeded && lines_with 2 '^n[12] (mgmt|data)0$'; }
unplanned() { succeeded && lines_with 2 '^n[12] unset$'; }

with_limit() { # ULIMIT-ARGS COMMAND...
    run slurm bash -c "ulimit $1"' && exec "$@"' bash "${@:2}" -N2 sh -c "$SHOW"
}

# A FUSE mount whose server never answers.
stall() { # FOLDER NODE...
    [ -c /dev/fuse ] || skip "needs FUSE"
    mkdir -p "$1"
    for node in "${@:2}"; do
        on "$node" sh -ec 'exec 7<>/dev/fuse; mount -ci -t fuse -o fd=7,rootmode=40000,user_id=0,group_id=0 stalled "$0"
            sleep 600 >/dev/null 2>&1 &' "$1" 3>&-
        run on "$node" timeout -s KILL 0.2 ls "$1/"
        [ "$status" = 137 ]
    done
}

@test "a job is checked under low resource limits" {
    start
    for limit in '-f 16' '-f 0' '-n 100' '-s 256' '-v 1000000'; do
        # AddressSanitizer reserves terabytes of address space.
        [[ -z ${SANITIZED:-} || $limit != -v* ]] || continue
        with_limit "$limit" srun
        unplanned
        for command in 'srun --comm-tune=strict' 'comm-tune --tune=strict srun'; do
            # shellcheck disable=SC2086
            with_limit "$limit" $command
            planned && silent || fail "under ulimit $limit: $command"
        done
    done
}

@test "a limit that leaves room only for srun gives one warning, which names it" {
    start
    with_limit '-n 24' srun
    unplanned
    for command in 'srun --comm-tune' 'comm-tune srun'; do
        # shellcheck disable=SC2086
        with_limit '-n 24' $command
        unplanned
        one_message warning not-checked
        says 'ulimit -n'
    done
}

three_steps() { # SRUN-ARGS...
    rm -f started.*
    run slurm salloc -Q -N2 -n6 bash -c 'for step in 1 2 3; do
            srun -N2 -n2 --overlap "$@" sh -c "touch started.$step; until [ -e started.1 -a -e started.2 -a -e started.3 ]; do
                sleep 0.1; done; echo done" &
        done; wait' bash "$@"
    lines_with 6 '^done$' && lines_with 6 .
}

@test "three steps share a SrunPortRange that they fill themselves" {
    RIG_CONF=SrunPortRange=61000-61011 start
    three_steps
    # A slow node keeps all three coordinators alive.
    wrap_helper n2:agent 'sleep 1'
    three_steps --comm-tune=observe
}

@test "a small SrunPortRange is still used where a firewall closes the other ports" {
    RIG_CONF=SrunPortRange=61000-61011 start
    drop head 'tcp dport != { 6817, 61000-61011 } tcp flags syn / syn,ack'
    variable strict GLOO_SOCKET_IFNAME
    planned
    silent
}

@test "srun's host is behind 1:1 NAT" {
    start
    on head ip link delete data0
    address head mgmt0 192.168.1.5/32
    on head ip address delete 10.77.0.250/24 dev mgmt0
    on head sh -ec 'ip route add 10.77.0.0/24 dev mgmt0; ip route add local 10.77.0.250 dev lo'
    on head nft 'add table ip n; add chain ip n i { type nat hook prerouting priority -100; };
        add chain ip n o { type nat hook postrouting priority 100; };
        add rule ip n i ip daddr 10.77.0.250 dnat to 192.168.1.5; add rule ip n o oifname mgmt0 snat to 10.77.0.250'
    for node in n1 n2; do run ! on "$node" ip route get 192.168.1.5; done
    run slurm srun -N2 sh -c 'echo $SLURM_SRUN_COMM_HOST'
    lines_with 2 '^10.77.0.250$'
    export VIA
    for VIA in plugin launcher; do
        variable strict GLOO_SOCKET_IFNAME
        planned
        silent
    done
}

@test "a step on one node, with long profile values" {
    start
    mkdir -p .config/comm-tune/profiles
    for name in A B C D; do printf 'NCCL_%s = %01000d\n' "$name" 1; done >.config/comm-tune/profiles/long.conf
    NODES=1 variable profile=long,ignore=misspelt-setting NCCL_D
    succeeded
    says '^n1 0{999}1$'
    silent
}

@test "a report on a stalled file system costs only the report" {
    start
    stall "$RIG/stalled" head
    variable "report=$RIG/stalled/report.json" GLOO_SOCKET_IFNAME
    planned
    one_message warning report-unwritable
    says 'did not answer'
    eventually no_helpers
}

@test "a stalled home directory or name service costs only the settings that are found there" {
    start
    stall "$RIG/stalled" n2
    HOME=$RIG/stalled run slurm srun -N2 sh -c "$SHOW"
    unplanned
    HOME=$RIG/stalled variable on GLOO_SOCKET_IFNAME
    planned
    one_message warning limit-exceeded
    # Opening a FIFO blocks, as a lookup does when the directory server is down.
    mkfifo passwd
    wrap_helper n2:agent "exec unshare -m sh -c 'mount --bind $PWD/passwd /etc/passwd && exec \$0 agent' \$real"
    variable "verbose,report=report.json" GLOO_SOCKET_IFNAME
    planned
    says 'NCCL makes its own choice, .* could not be read in time on n2'
    jq -e 'all(.nodes[].variables; has("NCCL_SOCKET_IFNAME") | not)' report.json
    eventually no_helpers
}

@test "too many addresses or too long a setting leave the libraries' own choice, and torch's variables" {
    start
    NCCL_ALGO=$(printf '%05000d' 1) run tuned torch -N2 -- sh -c "$SHOW"' $RANK ${MASTER_ADDR:+master}'
    succeeded
    lines_with 2 '^n[12] unset [01] master$'
    one_message warning limit-exceeded
    island n2 many0 10.200.0.1/32
    for i in $(seq 4100); do echo "address add 10.201.$((i / 250)).$((i % 250 + 1))/32 dev many0"; done | on n2 ip -batch -
    variable on GLOO_SOCKET_IFNAME
    unplanned
    one_message warning limit-exceeded
    says 'on n2, .*4096 addresses'
}

@test "every --comm-tune option counts, however many there are" {
    start
    variable on GLOO_SOCKET_IFNAME --comm-tune=on --comm-tune=on --comm-tune=net=data0 --comm-tune=on --comm-tune=strict
    lines_with 2 '^n[12] data0$'
}

@test "srun --async runs unchecked with torch's variables, and stops under strict" {
    start
    slurm srun --help | grep -q -e --async && skip "the stand-in's option would clash with Slurm's own"
    cp "$BUILD/tests/site_options.so" "$RIG"
    echo "required $RIG/site_options.so" >>"$RIG/plugstack.conf"
    run slurm srun -N2 --async sh -c "$SHOW"
    unplanned
    variable torch RANK --async
    succeeded
    says '^n2 1$'
    one_message warning not-checked
    says -async
    variable strict RANK --async
    failed
    never_says '^n[12] '
}
