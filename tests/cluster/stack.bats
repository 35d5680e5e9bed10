#!/usr/bin/env bats
# The rest of a site's stack. Each job runs under a fault that would hang it, and with the site's default alone.
# shellcheck disable=SC2016 # the tasks expand their own variables

load helpers

start() { # [NODES]
    needs_namespaces
    start_rig "$@"
    fault_island_bridge
    plugin_arguments default=repair
}

repaired() { stock_exchange && ran && silent; }

@test "a job array" {
    start
    slurm sbatch -Q --wait --array=1-3 -N2 -o 'out-%a' --wrap 'srun --mpi=pmix ./exchange'
    run cat out-*
    lines_with 3 '^exchange-ok'
    silent
}

@test "--multi-prog, through the plugin and through the launcher" {
    start
    printf '# ranks\n0 ./exchange 1\n1 sh -c "exec ./exchange $0" %%t\n' | tr '"' "'" >tasks
    for starter in '' comm-tune; do
        run slurm $starter srun -N2 --mpi=pmix --multi-prog tasks
        ran
        silent
    done
}

@test "heterogeneous, overlapping and nested steps" {
    start
    heterogeneous_exchange
    run slurm srun -N2 sh -c '[ $SLURM_PROCID = 1 ] || srun --overlap -N2 --mpi=pmix ./exchange'
    ran
    silent
}

@test "a TaskProlog runs, and what it exports is kept" {
    printf '#!/bin/sh\necho export UCX_NET_DEVICES=mgmt0\n' >"$BATS_TEST_TMPDIR/prolog"
    chmod +x "$BATS_TEST_TMPDIR/prolog"
    RIG_CONF="TaskProlog=$BATS_TEST_TMPDIR/prolog" start
    repaired
    variable on UCX_NET_DEVICES
    lines_with 2 ' mgmt0$'
}

@test "SrunPortRange, with the login node's other ports closed" {
    RIG_CONF=SrunPortRange=61000-61100 start
    drop head 'tcp dport != { 6817, 61000-61100 } tcp flags syn / syn,ack'
    repaired
    run slurm comm-tune srun -N2 ./exchange
    ran
    silent
}

@test "contain_spank" {
    RIG_CONF=SlurmdParameters=config_overrides,contain_spank start
    [ "$(slurm sinfo --version | tr -cd 0-9. | cut -d. -f1)" -ge 24 ] || skip "it came with Slurm 24.05"
    slurm scontrol show config | grep -q contain_spank
    repaired
    drop n2 'ip saddr { 10.77.0.1, 10.78.0.1 } tcp dport != 6818 tcp flags syn / syn,ack'
    variable strict,timeout=0.3 RANK
    stopped no-network
}

@test "a NodeName that is not the host's name" {
    start 3
    for node in n1 n2 n3; do on "$node" hostname "host-of-$node"; done
    repaired
    block_job_ports n3 '10.77.0.1, 10.78.0.1, 10.77.0.2, 10.78.0.2'
    NODES=3 variable strict,timeout=0.3 RANK
    stopped no-network
    says 'exclude=n3,'
}

@test "a login node that is not on the fast network" {
    start
    on head ip link delete data0
    fault_slow_management
    repaired
    variable on NCCL_SOCKET_IFNAME
    lines_with 2 ' =data0$'
}

@test "a container plugin before or behind it, whose image hides comm-tune's files" {
    start
    cp "$BUILD/tests/container.so" "$RIG"
    own=$(<"$RIG/plugstack.conf") container="required $RIG/container.so $RIG/build UCX_NET_DEVICES=mgmt0"
    for stack in "$own\n$container" "$container\n$own"; do
        printf '%b\n' "$stack" >"$RIG/plugstack.conf"
        repaired
        variable on UCX_NET_DEVICES
        lines_with 2 ' mgmt0$'
    done
    # Only from behind does it see the image's exclude list, beside which an include list would break Open MPI.
    printf '%s\n' "$container OMPI_MCA_btl_tcp_if_exclude=lo,virbr0" "$own" >"$RIG/plugstack.conf"
    repaired
}

@test "a node of another protocol version leaves the job untouched, with one warning" {
    start
    cp "$BUILD/tests/other-version" "$RIG/build"
    for role in n2:agent n1:agent head:coordinator; do
        wrap_helper "$role" 'real=${real%/*}/other-version'
        variable on UCX_NET_DEVICES
        succeeded
        lines_with 2 'unset$'
        one_message warning not-checked
        says protocol
    done
}

@test "the example requeues a job away from the node that stopped it" {
    start 4
    drop n2 'ip saddr != 10.77.0.250 tcp dport != 6818 tcp flags syn / syn,ack'
    on n3 ip link add virbr0 type bridge
    COMM_TUNE=strict,timeout=0.3 slurm sbatch -Q -N3 -o out requeue.sbatch printenv SLURMD_NODENAME
    eventually sh -c "SLURM_CONF=$RIG/slurm.conf '$ROOT/tests/rig/rig' on head scontrol show job 1 | grep -z 'Reason=BeginTime.*ExcNodeList=n2'"
    # Slurm makes a requeued job wait two minutes, for its old credentials to expire.
    sleep 2
    slurm scontrol update JobId=1 StartTime=now
    eventually grep -q '^n4$' out
    run cat out
    says 'Requeueing without n2'
    never_says '^n2$'
}
