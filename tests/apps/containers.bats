#!/usr/bin/env bats
# Real Apptainer, run by an ordinary user. The images are empty, and borrow the host's /usr and /etc.
# shellcheck disable=SC2016 # the tasks expand their own variables

load helpers

setup() {
    needs_namespaces
    start_rig
    use_environment apptainer apptainer
    export APPTAINER_BIND=/usr,/etc APPTAINER_SILENT=1 APPTAINER_UNSQUASH=1
}

# Apptainer needs capabilities that root lacks in some sandboxes.
slurm() { on head timeout -k 5 "${LIMIT:-120}" setpriv --reuid=65534 --regid=65534 --clear-groups env USER=nobody "$@"; }

# Builds the folder ./image and the file pytorch.sif.
build_images() { # LINE-OF-%environment...
    mkdir -p base/{usr,etc,tmp,var/tmp,proc,sys,dev,opt}
    ln -s usr/{bin,lib,lib64} base
    printf '%s\n' 'Bootstrap: localimage' 'From: base' %environment "$@" >image.def
    APPTAINER_BIND='' apptainer build --sandbox image image.def
    APPTAINER_BIND='' apptainer build pytorch.sif image.def
    chmod -R a+rX image pytorch.sif
}

contained() { # OPTIONS NAME APPTAINER-ARGS...
    run tuned "$1" -N2 -- apptainer exec "${@:3}" sh -c "echo value \${$2-unset}"
}

@test "Apptainer: the recipe runs under --cleanenv, also where the host name is loopback" {
    build_images
    recipe Apptainer >recipe.sbatch
    run slurm sbatch --quiet --wait --output=healthy recipe.sbatch
    succeeded
    run cat healthy
    silent
    lines_with 4 '^train-ok . 4$'
    fault_own_name_is_loopback
    run tuned off -N2 --kill-on-bad-exit -- sh -c 'apptainer exec --cleanenv \
        --env RANK=$SLURM_PROCID,WORLD_SIZE=2,LOCAL_RANK=0,MASTER_ADDR=10.77.0.1,MASTER_PORT=29500 image python3 train.py'
    failed
    says 'Connection refused'
    run slurm sbatch --quiet --wait --output=faulty recipe.sbatch
    succeeded
}

@test "Apptainer: variables arrive however the environment is cleared, and a later setting wins in silence" {
    build_images
    contained off SLURM_PROCID --cleanenv image
    lines_with 2 '^value unset$'
    for options in --cleanenv -ec --containall; do
        contained torch RANK "$options" image
        says '^value 0$'
        says '^value 1$'
    done
    printf '%s\n' 'type module >/dev/null 2>&1 && module load apptainer' 'IMAGE=$HOME/image' \
        'singularity -s exec -B /opt -e "$IMAGE" printenv RANK GLOO_SOCKET_IFNAME' >job.sh
    fault_own_name_is_loopback
    run tuned torch -N2 -- bash job.sh
    succeeded
    lines_with 2 '^(data|mgmt)0$'
    unset APPTAINER_SILENT
    run tuned on -N2 -- sh -c 'export GLOO_SOCKET_IFNAME=$(echo own); apptainer exec image printenv GLOO_SOCKET_IFNAME'
    lines_with 2 '^own$'
    never_says GLOO
    contained on GLOO_SOCKET_IFNAME -e --env GLOO_SOCKET_IFNAME=mgmt0 image
    lines_with 2 '^value mgmt0$'
    never_says GLOO
    wrap_helper 'n?:agent' 'exit 127'
    contained torch RANK --cleanenv image
    says '^value 1$'
}

@test "Apptainer: MPI runs beside an image's exclude list that misses a dead bridge" {
    build_images 'export OMPI_MCA_btl_tcp_if_exclude=lo,docker0'
    run tuned strict -N2 --mpi=pmix -- apptainer exec pytorch.sif ./exchange
    ran
    silent
    fault_island_bridge
    run tuned off -N2 --mpi=pmix --kill-on-bad-exit -- apptainer exec image ./exchange 4 2
    failed
    says '^exchange-stuck'
    for image in image pytorch.sif; do
        run tuned on -N2 --mpi=pmix -- apptainer exec "$image" ./exchange
        ran
        silent
    done
}

@test "Apptainer: the settings that are checked are the container's" {
    build_images 'export OMPI_MCA_btl_tcp_if_include=eth0' 'export GLOO_SOCKET_IFNAME="${GLOO_SOCKET_IFNAME:-"eth0"}"'
    run tuned off -N2 --mpi=pmix --kill-on-bad-exit -- apptainer exec image ./exchange 4 2
    failed
    run tuned on -N2 --mpi=pmix -- apptainer exec image ./exchange
    stopped setting-no-interface
    says 'eth0 .from the image image'
    # The task's own value does not reach the program, but these do.
    GLOO_SOCKET_IFNAME=data0 run tuned torch -N2 -- apptainer exec pytorch.sif python3 train.py
    stopped setting-no-interface
    says 'GLOO_SOCKET_IFNAME=eth0 .from the image pytorch.sif'
    echo OMPI_MCA_btl_tcp_if_include=data0 >variables
    export APPTAINERENV_GLOO_SOCKET_IFNAME=data0
    run tuned strict -N2 --mpi=pmix -- apptainer exec --env-file variables pytorch.sif ./exchange
    ran
    silent
    NCCL_SOCKET_IFNAME=eth0 UCX_NET_DEVICES=eth0 contained strict UCX_NET_DEVICES -e --env-file variables image
    succeeded
    never_says eth0
}

@test "Apptainer: an NCCL_TOPO_FILE that exists only in the container" {
    teardown
    RIG_GPUS='/dev/zero /dev/full' start_rig 1
    build_images 'export NCCL_TOPO_FILE=/opt/topology.xml'
    "$ROOT/tests/rig/machine" 0 1 >machine.xml
    export HWLOC_XMLFILE=$PWD/machine.xml COMM_TUNE=ignore=one-cpu,ignore=far-cpus
    echo "<system><cpu numaid='7' affinity='3'/></system>" >image/opt/topology.xml
    show='echo "$PET_NPROC_PER_NODE workers, NUMA $COMM_TUNE_NUMA"'
    run tuned torch -n1 -c2 --gres=gpu:2 -- apptainer exec -e image sh -c "$show"
    silent
    says '^2 workers, NUMA 7$'
    run tuned torch -n1 -c2 --gres=gpu:2 -- apptainer exec -e pytorch.sif sh -c "$show"
    silent
    says '^2 workers'
}
