#!/usr/bin/env bats
# The public interface of release 0.2.0. A message's wording may change, but not its prefix or its finding name.
# shellcheck disable=SC2016,SC2030,SC2031 # jq and the tasks expand their own variables, and each test is a subshell

load helpers

RELEASE=$ROOT/tests/data/0.2.0

setup() { cd "$BATS_TEST_TMPDIR" || return; }

start() { needs_namespaces && start_rig "$@"; }
tune() { SLURM_CONF=$BATS_TEST_TMPDIR/slurm.conf "$BUILD/comm-tune" "$@"; }
exits() { [ "$status" = "$1" ] || fail "expected status $1"; }

# The release set these even where they could conflict with a later setting, or were not needed. They are now set only where
# the library needs them and nothing can conflict (networks.bats, later_settings.bats).
CORRECTED='OMPI_MCA_btl_tcp_if_include|FI_TCP_IFACE|MPIR_CVAR_NEMESIS_TCP_NETWORK_IFACE'

# The output has each field of the release's file, with the same type. New fields are allowed, and so is a value where the
# release had null. Whatever FILTER picks has the release's values too.
matches() { # FILE FILTER
    local differences
    differences=$(jq -r --slurpfile release "$RELEASE/$1" --arg corrected "$CORRECTED" '
        ($release | walk(if type == "object" then with_entries(select(.key | test($corrected) | not)) else . end)) as $old |
        def fields: [paths as $path | getpath($path) | ($path | map(strings // "[]") | join(".")) as $name
            | [$name, "is missing"], (values | [$name, "is no longer of type " + type])] | unique;
        def changes($new; $at):
            if type == "object" and ($new | type) == "object" then keys[] as $key | .[$key] | changes($new[$key]; "\($at).\($key)")
            elif type == "array" and ($new | type) == "array" and length == ($new | length) then
                keys[] as $key | .[$key] | changes($new[$key]; "\($at)[\($key)]")
            else select(. != $new) | "\($at) was \(tojson), and is \($new | tojson)" end;
        def picked: '"$2"';
        picked as $new | (($old[0] | fields) - fields | .[] | join(" ")), ($old[0] | picked | changes($new; "")), "compared"' <<<"$output")
    [ "$differences" = compared ] || fail "unlike $1: $differences"
}

# Each line of the release's file is in the output.
has_lines_of() { # FILE
    local missing
    [ -s "$RELEASE/$1" ]
    missing=$(grep -vxFf <(echo "$output") <(grep -vE "^($CORRECTED)=" "$RELEASE/$1")) || [ $? = 1 ]
    [ -z "$missing" ] || fail "missing from $1: $missing"
}

build() { # PROGRAM HEADERS
    mpicc -Wall -Werror -I"$2" "$ROOT/tests/programs/$1.c" -L"$BUILD" -lcommtune -o "$1"
}

fake_gpus() {
    mkdir fake
    for name in libcuda.so.1 libnccl.so.2; do ln -s "$BUILD/tests/fake_gpu.so" "fake/$name"; done
    export LD_LIBRARY_PATH=$PWD/fake:$BUILD
}

# An RDMA port that exists only in /sys, in place of any that the host has.
fake_rdma() { # NUMBER
    local device=class-$1/infiniband/fake_0
    on "n$1" sh -ec 'mkdir "$0" && cp -a /sys/class/net "$0"' "class-$1"
    mkdir -p "$device"/{device,ports/1/{gids,gid_attrs/{types,ndevs}}}
    echo 8 >"$device/device/current_link_width"
    echo 16 >"$device/device/max_link_width"
    for entry in 'state=4: ACTIVE' link_layer=Ethernet 'rate=100 Gb/sec' "gids/1=::ffff:10.78.0.$1" \
        'gid_attrs/types/1=RoCE v2' gid_attrs/ndevs/1=data0; do
        echo "${entry#*=}" >"$device/ports/1/${entry%%=*}"
    done
    inside "n$1" mount --bind "$PWD/class-$1" /sys/class
}

@test "the library keeps its name and its symbols, and the headers their constants and layouts" {
    run objdump -p -T "$BUILD/libcommtune.so.1"
    output=$(awk '$1 == "SONAME" {print $2} !/\*UND\*/ && $NF ~ /^commtune_/ {print $(NF - 1), $NF}' <<<"$output" | tr -d '()' | sort)
    has_lines_of symbols.txt
    export LD_LIBRARY_PATH=$BUILD
    build abi "$RELEASE/include"
    ./abi >released
    build abi "$ROOT/include"
    ./abi >current
    [ -s released ]
    diff released current
}

@test "a program built with the released headers runs, and gets its errors" {
    start
    fake_gpus
    build bootstrap "$RELEASE/include"
    for source in mpi pmix; do
        COMM_TUNE_GPU=1 CONFIG=mine run slurm srun -N2 --mpi=pmix ./bootstrap "$source" 30
        succeeded
        lines_with 2 '^boot-ok rank [01] of 2 device 1$'
        lines_with 2 '^nccl-called mine$'
    done
    FAKE_FAULT='1 miscount' run slurm srun -N2 --mpi=pmix ./bootstrap mpi 30
    lines_with 2 '^boot-failed 7 rank 1 node n2: .'
    FAKE_GPUS=3 run slurm ./bootstrap all 30
    lines_with 3 '^boot-ok rank ([0-2]) of 3 device \1$'
    COMM_TUNE_BOOT_TIMEOUT=1 FAKE_FAULT='0 hang' run slurm ./bootstrap all 0
    says '^boot-failed 5 '
}

@test "the released options are read up to their size and no further, also by a library whose options have grown" {
    start 1
    fake_gpus
    build abi "$RELEASE/include"
    for case in '1:status 0 device 1' '1 64:status 0 device 1' '1 -8:status 1 '; do
        read -ra arguments <<<"${case%:*}"
        run slurm ./abi "${arguments[@]}"
        says "^${case#*:}"
    done
    # `device` moves after the released members, so that the default of a member that the program lacks can be seen.
    mkdir -p grown/include
    sed -e '/^typedef struct commtune_options/,/^}/s/int device;/int unused;/' -e 's/^} commtune_options;/int device; &/' \
        -e '$i #undef COMMTUNE_OPTIONS_INIT\n#define COMMTUNE_OPTIONS_INIT {.size = sizeof(commtune_options), .device = 2}' \
        "$ROOT/include/commtune.h" >grown/include/commtune.h
    MAKEFLAGS='' make -s -C "$ROOT" BUILD="$PWD/grown" CFLAGS=-O0 CPPFLAGS="-iquote $PWD/grown -iquote $PWD/grown/include" \
        "$PWD/grown/libcommtune.so.1"
    FAKE_GPUS=3 LD_LIBRARY_PATH=$PWD/fake:$PWD/grown run slurm ./abi 1
    says '^status 0 device 2$'
    says '^nccl-called mine$'
}

@test "a site's file is read in full, and the built-in values remain" {
    cp "$RELEASE/site.conf" .
    : >empty.conf
    values='del(.config) | map_values({value})'
    run_json tune config --json empty.conf
    matches config-built-in.json "$values"
    run_json tune config --json --check site.conf
    matches config.json "$values"
    for flag in --partition -p; do
        run_json tune config --json "$flag" all site.conf
        matches config-partition.json "$values"
    done
}

@test "a site's file and the plugin's arguments take effect" {
    start
    cp "$RELEASE/site.conf" .
    plugin_arguments "config=$PWD/site.conf" profile.more.NCCL_IB_SL=1 partition.all.profile=roce,threads,more severity.acs=note
    run slurm srun -N2 sh -c 'echo $GLOO_SOCKET_IFNAME $NCCL_IB_TC $OMPI_MCA_btl_tcp_links $OMP_NUM_THREADS $NCCL_IB_SL'
    succeeded
    silent
    lines_with 2 '^data0 106 2 3 1$'
}

@test "each finding can still be named, by a site and by a job" {
    { echo '[severity]' && sed 's/$/ = note/' "$RELEASE/findings.txt"; } >findings.conf
    run tune config --json findings.conf
    succeeded
    diff <(jq -r 'keys[] | select(startswith("severity.")) | ltrimstr("severity.")' <<<"$output" | sort) <(sort "$RELEASE/findings.txt")
    ignored=$(sed 's/^/ignore=/' "$RELEASE/findings.txt" | paste -sd,)
    run tune --tune="$ignored" --dry-run srun --mpi=none true
    succeeded
    run tune --tune="$ignored,ignore=no-such-finding" --dry-run srun --mpi=none true
    exits 2
}

@test "each option is taken by the plugin, the launcher and COMM_TUNE" {
    start
    options=off,observe,repair,on,strict,verbose,torch,ignore=acs,net=data0,net=10.78.0.0/24,bind=auto,bind=none
    options+=,gpus=own,gpus=all,nics=own,nics=all,profile=hccl,timeout=2.5,report=report-%j.%s
    task=(sh -c 'echo task $RANK $GLOO_SOCKET_IFNAME $HCCL_SOCKET_FAMILY')
    job=0
    for way in "srun --comm-tune=$options" "comm-tune --tune=$options srun" "env COMM_TUNE=$options srun" \
        "salloc -Q -N2 --comm-tune=$options srun"; do
        read -ra way <<<"$way"
        run slurm "${way[@]}" -N2 "${task[@]}"
        succeeded
        lines_with 2 '^task [01] data0 AF_INET$'
        jq -e '.mode == "strict"' "report-$((++job)).0"
    done
    for starter in srun yhrun mpirun mpiexec orterun prterun; do
        [ -n "$(type -P "$starter")" ] || ln -s "$(type -P "$([ "$starter" = yhrun ] && echo srun || echo mpirun)")" "$RIG/build/$starter"
        run slurm comm-tune --tune=on --dry-run "$starter" -n 1 -- true
        succeeded
        says "$starter .*true"
    done
}

@test "a task gets the released variables" {
    start
    fault_island_bridge
    fault_name_is_loopback
    "$ROOT/tests/rig/machine" "$(seq -s ' ' 0 62)" 63 >machine.xml
    HWLOC_XMLFILE=$PWD/machine.xml CUDA_VISIBLE_DEVICES=1 run tuned torch,profile=hccl,gpus=own,net=data0 -N2 --label -- env
    succeeded
    output=$(grep -E '^1: (NCCL_|OMPI_MCA_btl|UCX_|FI_|MPIR_|GLOO_|HCCL_|MASTER_|RANK|WORLD_|LOCAL_|PET_|JAX_|COMM_TUNE_|CUDA_DEVICE)' <<<"$output" |
        sed -E 's/^1: //; s/(PORT|APPLIED|COORDINATOR_ADDRESS)=.+/\1/' | sort)
    has_lines_of variables.txt
}

@test "a report, the system log and the exit status, of a repair and of a stop" {
    start
    capture_log
    fault_data_firewalled
    stable='{format, version, job, step, mode, verdict, rdma, nodes, findings: [.findings[] | {name, severity, nodes}],
        networks: [.networks[] | {name, subnet, result, chosen}]}'
    NCCL_SOCKET_IFNAMES=eth0 run tuned timeout=0.5,report=repair.json -N2 -- sh -c 'exit 7'
    exits 7
    says '^comm-tune: warning: .* \[network-fallback\]$'
    # The release blamed both nodes of a pair that failed. They are now listed as a pair.
    with_pairs='.findings[] |= (.nodes += (.pairs | flatten))'
    output=$(jq "$with_pairs" repair.json) matches report-repair.json "$stable"
    fault_only_slurm_ports_open
    for VIA in plugin launcher; do
        run tuned "timeout=0.5,report=$VIA.json" -N2 --mpi=pmix -- ./exchange
        stopped no-network
    done
    output=$(jq "$with_pairs" plugin.json) matches report-stop.json "$stable"
    eventually grep -q job=3 "$RIG/syslog"
    # Each field that the release lacks is left out, and the others keep their order.
    output=$(perl -pe 's/\[\d+\]/[PID]/; s/(\w+)="[^"]+"/$1="TEXT"/g; s/nodes=-(.* pairs=[\w-]+:n1.n2 )/nodes=n1,n2$1/;
        s/ (?!(job|step|uid|verdict|finding|severity|nodes|also|message)=)\w+=\S*//g' "$RIG/syslog")
    has_lines_of syslog.txt
}

@test "a snapshot and a report of a node with RDMA keep their fields" {
    start
    fake_rdma 1
    fake_rdma 2
    "$ROOT/tests/rig/machines" machines
    echo NCCL_SOCKET_IFNAME=data0 >nccl.conf
    NCCL_CONF_FILE=nccl.conf HWLOC_XMLFILE=machines/hwloc-down-ports.xml CUDA_VISIBLE_DEVICES=3,0,1 run_json on n1 comm-tune snapshot
    succeeded
    # These depend on the host that runs the test.
    output=$(jq 'if .survey.host_id | type == "string" then .survey.host_id = "a host" else . end
        | .survey.settings |= map(select(.name == "NCCL_SOCKET_IFNAME")) | del(.survey.nccl_version, .survey.nccl_plugin)
        | .host |= (with_entries(select(.key | test("^(memlock_kib|open_files|shm_free_mib)$"))) | map_values(numbers |= 1025))' <<<"$output")
    matches snapshot.json '{format, version, allowed_cpus, visible_gpus, rdma: .survey.rdma.ports, settings: .survey.settings,
        devices: [.topology | .gpus[], .nics[] | del(.bridges)], cpus: [.topology.cpus[] | {number, numa}]}'
    run tuned observe,report=report.json -N2 -- true
    output=$(<report.json) matches report-rdma.json '{mode, rdma}'
}

@test "the release's snapshot gives the release's plans" {
    run_json tune plan --topology "$RELEASE/snapshot.json" --ntasks 3 --json
    matches plan.json .
    for flags in '--ntasks 2 --cpus-per-task 12' '-n 2 -c 12'; do
        read -ra flags <<<"$flags"
        run_json tune plan --topology "$RELEASE/snapshot.json" "${flags[@]}" --all-ports --json
        matches plan-all-ports.json .
    done
}

@test "check keeps its flags, its fields and its exit status" {
    start 4
    run_json slurm comm-tune check --quick --json -- -N2
    exits 0
    holds '.verdict == "passed"'
    throttle_inbound n3 100mbit
    "$ROOT/tests/rig/machine" "$(seq -s ' ' 0 62)" 63 >machine.xml
    HWLOC_XMLFILE=$PWD/machine.xml CUDA_VISIBLE_DEVICES=1 NCCL_SOCKET_IFNAMES=eth0 \
        run_json slurm comm-tune check --all-pairs --json --html page.html --tune=net=data0 -- -N4
    exits 1
    grep -q '</html>' page.html
    matches check.json '{format, version, verdict, exclude, sampled, nodes,
        suspects: [.suspects[] | {nodes, kind, networks, direction, confirmed}], networks: [.networks[] | {name, kind, subnet, used}]}'
}

@test "bench keeps its flags and its fields" {
    start
    fake_gpus
    for flags in '-b 256K -e 4G -f 4 -g 2 -n 1 -w 0' '--minbytes 256K --maxbytes 4G --stepfactor 4 --ngpus 2 --iters 1 --warmup_iters 0'; do
        read -ra flags <<<"$flags"
        run_json slurm comm-tune bench --json --backend nccl --tune=net=data0 "${flags[@]}" \
            --collective all-reduce,all-gather,reduce-scatter,broadcast,all-to-all -- -N2
        exits 0
        matches bench.json '{format, version, error, backend, ranks, nodes, transports,
            collectives: [.collectives[] | {name, sizes: [.sizes[] | {size, count}]}]}'
    done
    run_json slurm comm-tune bench --json --backend mpi --tune=off --collective broadcast -e 4K -- -N2
    holds '.backend == "MPI" and .error == null'
}

@test "a sweep keeps its flags and its fields, and the release's profile applies" {
    start
    fake_gpus
    NCCL_MIN_NCHANNELS=2 FAKE_KNOBS='NCCL_SOCKET_NTHREADS=8:fast NCCL_BUFFSIZE=16777216:crash' LIMIT=200 \
        run_json slurm comm-tune bench --json --backend nccl --sweep --budget 180 --save quick -b 4K -e 4K -n 2 -w 0 -- -N2
    exits 0
    matches sweep.json '{format, version, profile}'
    cp "$RELEASE/quick.conf" .config/comm-tune/profiles
    for profile in quick "$RELEASE/quick.conf"; do
        run tuned "profile=$profile" -N2 -- env
        succeeded
        one_message warning profile-mismatch
        says 'another CPU'
        grep '^NCCL_' "$RELEASE/quick.conf" >settings
        while read -r setting; do lines_with 2 "^$setting\$"; done <settings
    done
}

@test "help is status 0, a failure 1, and wrong usage 2" {
    echo 'default = sometimes' >bad.conf
    while read -r expected line; do
        read -ra line <<<"$line"
        HWLOC_XMLFILE=missing run tune "${line[@]}" </dev/null
        exits "$expected" || fail "of: ${line[*]}"
        if [ "$expected" = 0 ]; then says comm-tune; else says '^comm-tune: error: '; fi
    done < <(
        printf '0 %s\n' --version --help -h help {plan,config,check,bench}' '{--help,-h} 'snapshot --help'
        printf '1 %s\n' 'plan --topology missing --ntasks 1' 'config bad.conf' snapshot
        printf '2 %s\n' '' no-such-command {plan,config,check,bench,snapshot}' --no-such-flag' '--tune=no-such-option srun true'
    )
}
