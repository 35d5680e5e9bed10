#!/usr/bin/env bats
# Production GPU nodes, simulated: AMD's partitions, MIG, Cray MPICH, and NCCL topology files as vendors write them.
# shellcheck disable=SC2016,SC2030,SC2031 # the tasks expand their own variables; each test is a subshell on purpose

load helpers

setup_file() {
    export MACHINES=$BATS_FILE_TMPDIR
    "$ROOT/tests/rig/machines" "$MACHINES"
}

setup() {
    cd "$BATS_TEST_TMPDIR" || return
    unset "${!CUDA_@}" "${!ROCR_@}" "${!HIP_@}"
}

plan() { run_json "$BUILD/comm-tune" plan --json "$@" && succeeded; }

@test "MI300A in SPX, TPX and CPX mode: a task for each partition, on that APU's CPUs" {
    for mode in spx:1 tpx:3 cpx:6; do
        plan --topology "$MACHINES/cray-ex255a-mi300a-${mode%:*}" --ntasks $((4 * ${mode#*:}))
        holds "all(.tasks[]; (.local_rank / ${mode#*:} | floor) as \$apu | .numa == [\$apu] and
            .gpus == [{index: .local_rank, pci: \"000\(\$apu):02:00.0\"}]) and ([.tasks[].cpus] | unique | length) == (.tasks | length)"
    done
}

@test "MI250: devices have KFD's order and not PCI's, also with hwloc's XML of the node, and in a snapshot" {
    export HWLOC_FSROOT=$MACHINES/supermicro-mi250
    plan --ntasks 4
    holds '[.tasks[].numa[]] == [2, 0, 3, 1]'
    "$BUILD/comm-tune" snapshot >node.json
    HWLOC_FSROOT='' plan --topology node.json --ntasks 4
    holds '[.tasks[].numa[]] == [2, 0, 3, 1]'
    jq '.topology.gpus |= sort_by(.pci)' node.json >by-address.json
    HWLOC_XMLFILE=by-address.json plan --ntasks 4
    holds '[.tasks[].numa[]] == [2, 0, 3, 1]'
}

@test "MI300A: ROCR's list takes indexes and UUIDs, and HIP's or CUDA's selects among those" {
    export HWLOC_FSROOT=$MACHINES/cray-ex255a-mi300a-tpx ROCR_VISIBLE_DEVICES=11,GPU-00000000000000b1,0
    plan --ntasks 3
    holds '[.tasks[] | .gpus[].index, .numa[]] == [11, 3, 4, 1, 0, 0]'
    for variable in HIP_VISIBLE_DEVICES CUDA_VISIBLE_DEVICES; do
        run_json env "$variable=1,0" "$BUILD/comm-tune" plan --json --ntasks 2
        holds '[.tasks[].gpus[].index] == [4, 11]'
    done
}

@test "MI300A in TPX mode under Slurm: twelve tasks get twelve devices, and RCCL's own file is read" {
    needs_namespaces
    start_rig 1
    export HWLOC_FSROOT=$MACHINES/cray-ex255a-mi300a-tpx ROCR_VISIBLE_DEVICES=0,1,2,3,4,5,6,7,8,9,10,11
    quiet=torch,ignore=one-cpu,ignore=far-cpus
    run tuned "$quiet" -n12 --overcommit -- sh -c 'echo $SLURM_LOCALID $LOCAL_RANK'
    silent
    lines_with 12 '^([0-9]+) \1$'
    run tuned "$quiet,gpus=own" -n12 --overcommit -- sh -c 'echo $SLURM_LOCALID $ROCR_VISIBLE_DEVICES $LOCAL_RANK'
    lines_with 12 '^([0-9]+) \1 0$'
    run tuned "$quiet" -n1 -- printenv PET_NPROC_PER_NODE
    says '^12$'
    run on n1 unshare -m sh -ec 'mount -t tmpfs none /dev; mount -t tmpfs none /etc; : >/dev/kfd
        echo NCCL_IB_TC=41 >/etc/rccl.conf; echo NCCL_IB_SL=1 >/etc/nccl.conf; comm-tune snapshot'
    says '/etc/rccl.conf'
    never_says NCCL_IB_SL
}

# Slurm learns the ids of MIG slices only from NVML, so here a task prolog turns its indexes into ids.
@test "A100 with MIG and --gpus-per-task: slices past the number of GPUs run, as device 0" {
    needs_namespaces
    VIA=launcher RIG_GPUS='/dev/zero /dev/full /dev/random /dev/urandom' RIG_NODE='Sockets=1 CoresPerSocket=4' start_rig
    "$ROOT/tests/rig/machine" '0 1' '2 3' >machine.xml
    printf '#!/bin/sh\necho export CUDA_VISIBLE_DEVICES=MIG-5c89852c-000$CUDA_VISIBLE_DEVICES\n' >prolog
    chmod +x prolog
    slurm sbatch -Q -w n2 --gres=gpu:2 -o /dev/null --wrap 'touch held; sleep 60'
    eventually test -e held
    HWLOC_XMLFILE=$PWD/machine.xml VIA=launcher run tuned torch,strict,ignore=one-cpu -N2 -n4 --ntasks-per-node=2 \
        --gpus-per-task=1 --task-prolog="$PWD/prolog" -- sh -c 'echo $SLURMD_NODENAME $CUDA_VISIBLE_DEVICES $LOCAL_RANK'
    succeeded
    silent
    lines_with 4 '^(n1 MIG-.*[01]|n2 MIG-.*[23]) 0$'
}

@test "Cray EX235a on half its GPUs: with MPICH_OFI_NIC_POLICY=NUMA, no rank spans NUMA nodes" {
    machine=$MACHINES/hwloc-gpus-on-caches.xml
    domains='[.tasks[].cpus | [split(",")[] | split("-")[] | tonumber % 16 / 4 | floor] | unique]'
    plan --topology "$machine" --ntasks 4
    holds "$domains | any(length > 1)"
    export MPICH_OFI_NIC_POLICY=NUMA
    plan --topology "$machine" --ntasks 4
    holds "$domains == [[1], [1], [3], [3]]"
    # Two such ranks do not fit next to their GPUs, so each gets a NUMA node, as it would from Slurm.
    plan --topology "$machine" --ntasks 4 --cpus-per-task 8
    holds "($domains | sort) == [[0], [1], [2], [3]] and all(.tasks[].cpus; test(\"^[0-9]+-[0-9]+,[0-9]+-[0-9]+$\"))"
}

@test "NCCL XML without affinities, and with two ports to a NIC, is read whole" {
    plan --topology "$MACHINES/nccl-dual-port-dump.xml" --ntasks 4
    holds '[.tasks[] | .numa[], .nics[].name] == [1, "mlx5_0", 1, "mlx5_1", 0, "mlx5_2", 0, "mlx5_3"]'
    run "$BUILD/comm-tune" plan --topology "$MACHINES/nccl-dual-port-dump.xml" --ntasks 4
    says 'CPU numbers are placeholders'
}

@test "AWS g5: NCCL XML with nothing but bus ids corrects where the GPUs are" {
    "$ROOT/tests/rig/machine" '0 1' '2 3' >machine.xml
    plan --topology machine.xml --ntasks 2
    holds '[.tasks[].cpus] == ["2-3", "0-1"]'
    NCCL_TOPO_FILE=$MACHINES/nccl-aws-g5.xml plan --topology machine.xml --ntasks 2
    holds '[.tasks[].cpus] == ["0-1", "2-3"]'
}

@test "AWS p5: NCCL XML without GPUs leaves each NIC below its GPU's switch" {
    "$ROOT/tests/rig/machine" '0 1' '2 3' >machine.xml
    plan --topology machine.xml --ntasks 2
    before=$output
    NCCL_TOPO_FILE=$MACHINES/nccl-aws-p5.xml plan --topology machine.xml --ntasks 2
    [ "$output" = "$before" ]
}

@test "Azure NDv2: where all NUMA nodes have the same mask, their numbers count" {
    "$ROOT/tests/rig/machine" '0 1' '2 3' >machine.xml
    NCCL_TOPO_FILE=$MACHINES/nccl-azure-ndv2.xml plan --topology machine.xml --ntasks 2
    holds '[.tasks[] | .cpus, .numa[]] == ["0-1", 0, "2-3", 1]'
    plan --topology "$MACHINES/nccl-azure-ndv2.xml" --ntasks 2
    holds '[.tasks[].numa[]] == [0, 1]'
}

@test "GB200 NVL72: a dump of several hosts gives the first, with the ports of its merged NIC" {
    plan --topology "$MACHINES/nccl-gb200-dump.xml" --ntasks 2
    holds '[.tasks[] | .cpus, .numa[], .gpus[].index, .nics[].name] == ["0-1", 0, 0, "mlx5_0", "2-3", 1, 1, "mlx5_1"]'
}

@test "MI250: RCCL's XML is read despite its comment, with the GPUs in ROCm's order" {
    plan --topology "$MACHINES/rccl-mi250.xml" --ntasks 4
    holds '[.tasks[].numa[]] == [2, 0, 3, 1]'
}
