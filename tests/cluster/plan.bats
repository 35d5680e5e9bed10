#!/usr/bin/env bats
# `comm-tune plan` and `snapshot`, which need no Slurm.
# shellcheck disable=SC2030,SC2031 # each test is a subshell on purpose

load helpers

setup_file() {
    export INVENTED=$BATS_FILE_TMPDIR
    "$ROOT/tests/rig/machines" "$INVENTED"
}

setup() {
    cd "$BATS_TEST_TMPDIR" || return
    "$ROOT/tests/rig/machine" '0 1 2 3' '4 5 6 7' >machine.xml
}

plan() { "$BUILD/comm-tune" plan "$@"; }

# Each ANSWER is "CPUS NUMA NICS" for the next GPU. A task has CPUs of its GPU's, none of another's, and one of the NICs.
places() { # FILE ANSWER...
    plan --topology "$1" --ntasks $(($# - 1)) --all-ports --json >plan.json
    printf '%s\n' "${@:2}" | jq -Rse --slurpfile plan plan.json '
        def cpus: [split(",")[] | split("-") | map(tonumber) | range(.[0]; .[-1] + 1)];
        [split("\n")[:-1][] | split(" ")] as $answers | [$answers[][0] | cpus[]] as $spoken_for
        | [$plan[0].tasks[] | $answers[.local_rank] as [$cpus, $numa, $nics] | (.cpus | cpus) as $own
            | .gpus[0].index == .local_rank and .numa == [$numa | tonumber]
              and ($own - ($cpus | cpus)) != $own and ($own - ($cpus | cpus) | . - $spoken_for == .)
              and ((.nics[0] | .name // .pci // "none") | test("^(" + $nics + ")"))] | all' || { cat plan.json && false; }
}

published() { # FILE ANSWER...
    [ -n "${COMM_TUNE_TOPOLOGIES:-}" ] || skip "COMM_TUNE_TOPOLOGIES is not set"
    places "$COMM_TUNE_TOPOLOGIES/$1" "${@:2}"
}

@test "Lassen" {
    published hwloc-lassen.xml '8-87 0 mlx5_[01]' '8-87 0 mlx5_[01]' '96-175 8 mlx5_[23]' '96-175 8 mlx5_[23]'
}

@test "Corona" {
    published hwloc-corona.xml '6-11,54-59 1 mlx5_0' '12-17,60-65 2 mlx5_0' '30-35,78-83 5 mlx5_0' '42-47,90-95 7 mlx5_0'
}

@test "Summit" {
    published hwloc-summit.xml '0-83 0 mlx5_'{0,1,0} '88-171 8 mlx5_[23]'{,,}
}

@test "Tioga" {
    published hwloc-tioga.xml {48-55\,112-119,56-63\,120-127}' 3 hsi0' {16-23\,80-87,24-31\,88-95}' 1 hsi1' \
        {0-7\,64-71,8-15\,72-79}' 0 hsi2' {32-39\,96-103,40-47\,104-111}' 2 hsi3'
}

@test "Lenovo SD665-N, whose down ports count only with --all-ports" {
    published hwloc-lenovo-sd665n-h200.xml '16-31,144-159 1 mlx5_0' '32-47,160-175 2 mlx5_3' '96-111,224-239 6 mlx5_4' \
        '112-127,240-255 7 mlx5_5'
    run plan --topology "$COMM_TUNE_TOPOLOGIES/hwloc-lenovo-sd665n-h200.xml" --ntasks 4
    never_says 'mlx5_[0-3]'
}

@test "AWS p4d, from either file" {
    published nccl-aws-p4d.xml '0-23,48-71 0 0000:'{10,10,20,20}:1b '24-47,72-95 1 0000:'{90,90,a0,a0}:1b
    published hwloc-aws-p4d.xml '0-23 0 rdmap'{16,16,32,32}s27 '24-47 1 rdmap'{144,144,160,160}s27
}

@test "Azure NDv4, NDv5 and NCv4" {
    published nccl-azure-ndv4.xml '24-47 1 010'{1,2} '0-23 0 010'{3,4} '72-95 3 010'{5,6} '48-71 2 010'{7,8}
    published nccl-azure-ndv5.xml '0-47 0 010'{1..4} '48-95 1 010'{5..8}
    published nccl-azure-ncv4.xml '0-23 0 none' '24-47 1 none' '48-71 2 none' '72-95 3 none'
}

@test "every other recorded machine gives a plan, with no management chip as a GPU" {
    [ -n "${COMM_TUNE_TOPOLOGIES:-}" ] || skip "COMM_TUNE_TOPOLOGIES is not set"
    for machine in rzansel-v1:4 dgx2:16 quartz:0 xeon-6126:0; do
        plan --topology "$COMM_TUNE_TOPOLOGIES/hwloc-${machine%:*}.xml" --ntasks 1 --json |
            jq -e ".tasks[0].gpus | length == ${machine#*:}"
    done
    tar -xf "$COMM_TUNE_TOPOLOGIES/sysfs-xeon-mlx4.tar.bz2"
    plan --topology 32em64t-2n8c+1mic --ntasks 2 --json | jq -e '.tasks[1] | .cpus == "8-15" and .nics[0].name == "mlx4_0"'
}

# The same shapes as the recorded machines, which a fresh clone lacks.
invented() { places "$INVENTED/$1.xml" "${@:2}"; }

@test "invented: gaps in the CPU and NUMA numbers, and NICs of two functions, also in hwloc's version 1" {
    for machine in power-4-gpus version-1; do
        invented "hwloc-$machine" '8-31 0 mlx5_'{0,1} '40-63 8 mlx5_'{2,3}
    done
    invented hwloc-power-6-gpus '8-31 0 mlx5_'{0,1,0} '40-63 8 mlx5_'{2,3,2}
}

@test "invented: AMD GPUs of the VGA class, and one NIC on a NUMA node without a GPU" {
    invented hwloc-one-nic {'2-3,18-19 1','4-5,20-21 2','8-9,24-25 4','12-13,28-29 6'}' mlx5_0'
}

@test "invented: GPUs that are local to a cache, with Slingshot" {
    invented hwloc-gpus-on-caches {4-5\,20-21,6-7\,22-23}' 1 hsi0' {12-13\,28-29,14-15\,30-31}' 3 hsi1' \
        {0-1\,16-17,2-3\,18-19}' 0 hsi2' {8-9\,24-25,10-11\,26-27}' 2 hsi3'
}

@test "invented: down ports count only with --all-ports" {
    invented hwloc-down-ports '2-3,18-19 1 mlx5_0' '6-7,22-23 3 mlx5_3' '10-11,26-27 5 mlx5_4' '12-13,28-29 6 mlx5_5'
    run_json plan --topology "$INVENTED/hwloc-down-ports.xml" --ntasks 4 --json
    holds '[.tasks[].nics[].name] | unique == ["mlx5_4", "mlx5_5"]'
}

@test "invented: a virtual machine with EFA, from either format" {
    invented nccl-efa '0-3,8-11 0 020'{0,0,1,1} '4-7,12-15 1 020'{2,2,3,3}
    invented hwloc-efa '0-7 0 rdmap'{0,0,1,1} '8-15 1 rdmap'{2,2,3,3}
}

@test "invented: NCCL's format with two pairs on a switch, with one, and without NICs" {
    invented nccl-two-pairs-a-switch '8-11 2 020'{0,1} '4-7 1 020'{2,3} '12-15 3 020'{4,5} '0-3 0 020'{6,7}
    invented nccl-one-pair-a-switch '0-7 0 020'{1,0,3,2} '8-15 1 020'{5,4,7,6}
    invented nccl-no-nic '0-3 0 none' '4-7 1 none' '8-11 2 none' '12-15 3 none'
}

@test "invented: no management chip, NVSwitch or coprocessor counts as a GPU" {
    for machine in version-1:4 more-gpus-than-cores:16 omni-path:0 no-gpu:0; do
        run_json plan --topology "$INVENTED/hwloc-${machine%:*}.xml" --ntasks 1 --json
        succeeded
        holds ".tasks[0].gpus | length == ${machine#*:}"
    done
    run_json plan --topology "$INVENTED/hwloc-omni-path.xml" --ntasks 1 --json
    holds '[.tasks[0].nics[].name] == ["hfi1_0"]'
    run_json plan --topology "$INVENTED/sysfs" --ntasks 2 --json
    holds '[.tasks[].gpus[]] == [] and (.tasks[1] | .cpus == "4-7" and [.nics[].name] == ["mlx4_0"])'
}

@test "the table shows each distance, and the JSON has the contract's fields" {
    run plan --topology machine.xml --ntasks 2
    says '^0 +4-7 +1 +0 \(0000:01:00.0\) +local +mlx5_1 +switch$'
    plan --topology machine.xml --ntasks 2 --json | jq -e '.tasks[1] | {local_rank, cpus, numa, gpus, nics} ==
        {local_rank: 1, cpus: "0-3", numa: [0], gpus: [{index: 1, pci: "0000:81:00.0"}], nics: [{name: "mlx5_0", pci: "0000:81:01.0"}]}'
}

@test "a snapshot replays to the same plan, of this node and of another" {
    for export in LANG=C HWLOC_XMLFILE=machine.xml CUDA_VISIBLE_DEVICES=1; do
        export "${export?}"
        "$BUILD/comm-tune" snapshot >node.json
        [ "$(plan --ntasks 3 --json)" = "$(HWLOC_XMLFILE='' plan --topology node.json --ntasks 3 --json)" ]
    done
    jq -e '.version == 1 and (.survey.interfaces | length > 0) and .visible_gpus == [1]' node.json
}

@test "a snapshot of format version 1 keeps opening" {
    run plan --topology "$ROOT/tests/data/snapshot-1.json" --ntasks 2
    says '^1 +0-3 +0 +1 \(0000:81:00.0\) +local +mlx5_0 +switch$'
}

@test "a bad file gets an error with its name and the cause" {
    head -c 900 machine.xml >truncated
    head -c 900 "$ROOT/tests/data/snapshot-1.json" >truncated.json
    echo 'root:x:0:0' >text
    echo '<html/>' >page
    echo '{"tasks": []}' >report
    sed 's/"version": 1/"version": 2/' "$ROOT/tests/data/snapshot-1.json" >newer
    printf '<topology>%.0s' {1..999} >deep
    printf '[%.0s' {1..9999} >deep.json
    echo '<!DOCTYPE a [<!ENTITY b "c">]><topology/>' >entities
    echo '<system/>' >bare
    truncate -s 1G large
    : >empty
    for case in truncated:truncated truncated.json:truncated text:'not hwloc' page:html report:'not a comm-tune snapshot' \
        newer:'version 2' deep:nested deep.json:nested entities:entities bare:'no CPU' large:limit empty:empty missing:'No such'; do
        run plan --topology "${case%%:*}" --ntasks 1
        [ "$status" = 1 ]
        says "^comm-tune: error: cannot read the topology ${case%%:*}: .*${case#*:}"
    done
}

@test "hwloc XML of version 3 gives the same plan, and a later version is an error" {
    sed "s/version='2.0'/version='3.0'/; s/osdev_type='3'/osdev_type='48'/; s/osdev_type='1'/osdev_type='4'/" machine.xml >3.xml
    run plan --topology 3.xml --ntasks 2
    says '^0 +4-7 +1 +0 \(0000:01:00.0\) +local +mlx5_1 +switch$'
    sed "s/version='2.0'/version='4.0'/" machine.xml >4.xml
    run plan --topology 4.xml --ntasks 2
    [ "$status" = 1 ]
    says 'cannot read the topology 4.xml: .*version 4'
}

@test "a PCI domain of more than 16 bits, which hwloc's importer would drop, is kept" {
    sed 's/0000:81:00/10000:81:00/' machine.xml >wide.xml
    run plan --topology wide.xml --ntasks 2
    says '^1 +0-3 +0 +1 \(10000:81:00.0\) +local +mlx5_0 +switch$'
}

@test "hwloc XML that hwloc's importer rejects or crashes on is an error" {
    # A set that starts with a comma fails an assertion in hwloc 2.9. Other releases may reject it.
    for case in "s/type='Core'/& nodeset=',1'/:(crashed|failed)" "s/type='Core'/type='Crumb'/:hwloc_topology_load failed" \
        's/0000.81.00/bus/:not a PCI address' 's/0x0000000f/0xg/:not a mask'; do
        sed "${case%%:*}" machine.xml >damaged.xml
        run plan --topology damaged.xml --ntasks 2
        [ "$status" = 1 ]
        lines_with 1 .
        says "^comm-tune: error: cannot read the topology damaged.xml: .*${case#*:}"
    done
}

@test "wrong usage exits with 2" {
    for arguments in '' '--ntasks 0' '--ntasks 4097' '--ntasks two' '--ntasks 1 --jsn' '--ntasks' '-n 1 extra'; do
        # shellcheck disable=SC2086 # these are separate arguments
        run plan $arguments
        [ "$status" = 2 ]
    done
}
