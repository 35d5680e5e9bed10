#!/usr/bin/env bats
# Tasks in a container, with a stand-in for pyxis. tests/apps/containers.bats has real Apptainer.
# shellcheck disable=SC2016 # the tasks expand their own variables

load helpers

IMAGE=--container-image=image

# The tasks find the folder ./image at $RIG/opt, where the host has nothing.
start() { # [NODES]
    needs_namespaces
    start_rig "$@"
    cp "$BUILD"/tests/{container,site_options}.so "$RIG"
    mkdir image "$RIG/opt"
}

image_sets() { # VARIABLE...
    printf 'required %s\n' "$RIG/site_options.so" "$RIG/container.so $RIG/opt:$PWD/image $*" "$RIG/build/comm_tune.so" >"$RIG/plugstack.conf"
}

start_with_gpus() {
    RIG_GPUS='/dev/zero /dev/full' start 1
    "$ROOT/tests/rig/machine" 0 1 >machine.xml
    export HWLOC_XMLFILE=$PWD/machine.xml COMM_TUNE=ignore=one-cpu,ignore=far-cpus
}

@test "an image's setting that names no interface is treated like the job's own" {
    start
    mv exchange image
    image_sets OMPI_MCA_btl_tcp_if_include=eth0
    run slurm srun -N2 --mpi=pmix --kill-on-bad-exit "$IMAGE" "$RIG/opt/exchange" 4 2
    failed
    never_says exchange-ok
    run tuned on -N2 --mpi=pmix "$IMAGE" -- "$RIG/opt/exchange"
    stopped setting-no-interface
    says "eth0 .from the job's or the image's environment"
    run tuned strict -N2 "$IMAGE" -- true
    succeeded
    silent
    image_sets NCCL_SOCKET_IFNAME=eth0
    "$ROOT/tests/rig/machine" 0 1 >machine.xml
    HWLOC_XMLFILE=$PWD/machine.xml CUDA_VISIBLE_DEVICES=0 variable strict RANK "$IMAGE" -c2
    stopped setting-no-interface
}

@test "an image's exclude list that misses a dead bridge is extended" {
    start
    fault_island_bridge
    image_sets OMPI_MCA_btl_tcp_if_exclude=lo,docker0 NCCL_SOCKET_IFNAME=^lo,docker
    stock_never_finishes
    run tuned on -N2 --mpi=pmix "$IMAGE" -- ./exchange
    ran
    silent
    variable on NCCL_SOCKET_IFNAME "$IMAGE"
    lines_with 2 ' \^lo,docker,.*virbr0'
}

@test "configuration files are those of the image, also behind an absolute link" {
    start
    export OPAL_SYSCONFDIR=$RIG/opt
    printf '%s\n' 'pml = ob1' 'btl = self,tcp' 'btl_tcp_if_include = eth0' >"$RIG/opt/openmpi-mca-params.conf"
    image_sets
    exchange strict
    ran
    silent
    mv "$RIG/opt/openmpi-mca-params.conf" image/real.conf
    ln -s "$RIG/opt/real.conf" image/openmpi-mca-params.conf
    stock_never_finishes
    exchange
    stopped setting-no-interface
    says "from $RIG/opt/openmpi-mca-params.conf"
}

@test "gpus=own in a PyTorch image, where the container plugin sets LOCAL_RANK" {
    start_with_gpus
    image_sets PYTORCH_VERSION=2.5
    show=(-n2 --gres=gpu:2 "$IMAGE" -- sh -c 'echo "rank $RANK takes $LOCAL_RANK of $CUDA_VISIBLE_DEVICES"')
    run tuned off "${show[@]}"
    says '^rank 1 takes 1 of 0,1$'
    run tuned torch,gpus=own "${show[@]}"
    silent
    says '^rank 0 takes 0 of 0$'
    says '^rank 1 takes 0 of 1$'
    tac "$RIG/plugstack.conf" >reversed && cp reversed "$RIG/plugstack.conf"
    run tuned torch,gpus=own "${show[@]}"
    one_message warning container-unseen
    says '^rank 1 takes 1 of 0,1$'
}

@test "an NCCL_TOPO_FILE that exists only in the container" {
    start_with_gpus
    echo "<system><cpu numaid='7' affinity='3'/></system>" >image/topology.xml
    export NCCL_TOPO_FILE=$RIG/opt/topology.xml
    show=(-n1 -c2 --gres=gpu:2 "$IMAGE" -- sh -c 'test -r $NCCL_TOPO_FILE && echo "$PET_NPROC_PER_NODE workers, NUMA $COMM_TUNE_NUMA"')
    image_sets
    run tuned off "${show[@]}"
    succeeded
    run tuned torch "${show[@]}"
    silent
    says '^2 workers, NUMA 7$'
    tac "$RIG/plugstack.conf" >reversed && cp reversed "$RIG/plugstack.conf"
    run tuned torch "${show[@]}"
    silent
    says '^2 workers'
    # Outside a container, the file is missing for NCCL too.
    run tuned torch -n1 -c2 --gres=gpu:2 -- printenv PET_NPROC_PER_NODE
    one_message warning no-topology
    says '^2$'
}
