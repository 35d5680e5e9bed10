#!/usr/bin/env bats
# In two QEMU guests: real cgroups on two NUMA nodes, and real verbs. The guests serve all these tests.
# shellcheck disable=SC2016 # the guests expand their own variables

load helpers

guests() { "$ROOT/tests/rig/guests" "$@"; }

setup_file() {
    [ "$(id -u)" = 0 ] && [ "$(uname -m)" = x86_64 ] && grep -qx ID=debian /etc/os-release || return 0
    GUESTS=$(mktemp -d /tmp/comm-tune-guests.XXXXXX)
    export GUESTS
    "$ROOT/tests/rig/machine" '0 1 2 3' '4 5 6 7' >"$GUESTS/machine.xml"
    guests up
}

teardown_file() {
    [ -z "${GUESTS:-}" ] || guests down
}

setup() {
    [ -n "${GUESTS:-}" ] || skip "the guests need root, on Debian for x86-64"
}

# Emulation is some fifty times slower than the host.
in_guests() { # [VARIABLE=VALUE...] OPTIONS SRUN-ARGS...
    local variables=()
    while [[ $1 == [A-Z]*=* ]]; do variables+=("$1") && shift; done
    run guests on n1 env "${variables[@]}" timeout 200 srun --comm-tune="timeout=${TIMEOUT:-30},$1" "${@:2}"
}

MASK='echo "$SLURMD_NODENAME task $SLURM_LOCALID gpu $COMM_TUNE_GPU numa $COMM_TUNE_NUMA $(grep Cpus_allowed_list /proc/self/status)"'

@test "placement: tasks without GPUs get whole NUMA nodes of the live topology, without a message" {
    in_guests strict -N2 -n4 -c4 sh -c "$MASK"
    succeeded
    silent
    lines_with 2 'task 0 gpu  numa 0 .*\s0-3$'
    lines_with 2 'task 1 gpu  numa 1 .*\s4-7$'
}

@test "placement: tasks are bound next to their GPUs, and stay inside the step's cgroup" {
    in_guests HWLOC_XMLFILE=/run/share/machine.xml on -N1 -n2 -c4 --gres=gpu:2 sh -c "$MASK"
    says 'task 0 gpu 0 numa 1 .*\s4-7$'
    says 'task 1 gpu 1 numa 0 .*\s0-3$'
    in_guests HWLOC_XMLFILE=/run/share/machine.xml on -N1 -n2 -c1 --gres=gpu:2 sh -c "$MASK"
    says 'task 0 gpu 0 numa 1 .*\s4$'
    says 'task 1 gpu 1 numa 0 .*\s0$'
}

@test "placement: under ConstrainDevices each task's GPU is renumbered to 0, and is still matched" {
    in_guests HWLOC_XMLFILE=/run/share/machine.xml on -N1 -n2 -c4 --gpus-per-task=1 sh -c "$MASK; echo sees \$CUDA_VISIBLE_DEVICES"
    one_message warning hidden-gpus
    lines_with 2 '^sees 0$'
    says 'task 0 gpu 0 numa 1 .*\s4-7$'
    says 'task 1 gpu 0 numa 0 .*\s0-3$'
}

# From Slurm 25.05 on, only the tasks' cgroups are killed with a step.
@test "cgroup v2: the agent is in its task's cgroup, is frozen with the job, and ends with it" {
    drop_on_n2 'tcp dport 40000-40009'
    guests on n1 sh -c 'OMPI_MCA_btl_tcp_port_min_v4=40000 OMPI_MCA_btl_tcp_port_range_v4=9 srun -N2 --comm-tune=timeout=300 true' 3>&- &
    group_of_agent() { group=$(guests on n2 sh -c 'cut -d: -f3 /proc/$(pgrep -f "comm-tune agent$")/cgroup'); }
    eventually group_of_agent
    [[ $group == */job_*/step_0/user/task_0 ]]
    job=$(guests on n1 squeue -h -o %i)
    guests on n1 scontrol suspend "$job"
    eventually guests on n2 grep -x 'frozen 1' "/sys/fs/cgroup$group/cgroup.events"
    guests on n1 scontrol resume "$job"
    guests on n1 scancel "$job"
    wait $! || true
    eventually guests on n2 test ! -e "/sys/fs/cgroup$group"
    guests on n2 sh -c '! pgrep -x comm-tune && nft delete table inet f'
    [ -z "$(guests on n1 sinfo -h -R)" ]
}

drop_on_n2() { guests on n2 nft "add table inet f; add chain inet f i { type filter hook input priority 0; }; add rule inet f i $1 drop"; }

both() {
    guests on n1 sh -c "$1" &
    guests on n2 sh -c "$1"
    wait $!
}

RDMA='echo "$SLURMD_NODENAME hca $NCCL_IB_HCA off $NCCL_IB_DISABLE gid $NCCL_IB_GID_INDEX nic $COMM_TUNE_NIC ucx $UCX_NET_DEVICES"'
rdma_variables() { in_guests "$@" -N2 sh -c "$RDMA"; }

@test "RDMA: a healthy fabric passes without a message, and the memlock limit is raised" {
    run guests on n1 sh -c "ulimit -Sl 64; srun -N2 sh -c 'ulimit -l'; srun -N2 --comm-tune=strict,timeout=20,report=rdma.json sh -c 'ulimit -l; $RDMA'"
    succeeded
    silent
    lines_with 2 '^64$'
    lines_with 2 '^unlimited$'
    lines_with 2 ' hca =rxe0:1 off  gid  nic rxe0 ucx .*,rxe0:1$'
    jq -e '.rdma.result == "passed"' "$GUESTS/rdma.json"
}

@test "RDMA: check measures the rail in both directions" {
    # A guest returns both streams as one, and srun may write to stderr.
    run_json guests on n1 sh -c 'timeout 200 /run/comm-tune check --json --tune=timeout=20 -- -N2 2>/dev/null'
    holds '[.networks[] | select(.kind == "rdma") | .links[] | select(.mbps > 0 and .round_trip_us > 0)] | length == 2'
}

@test "RDMA: RoCE's UDP port is dropped while TCP passes, and every node falls back to TCP" {
    drop_on_n2 'udp dport 4791'
    rdma_variables on
    guests on n2 nft flush ruleset
    one_message warning rdma-fallback
    says 'n1 rxe0:1 -> n2 rxe0:1'
    says 4791
    says 'ibv_poll_cq failed: '
    lines_with 2 ' hca  off 1 .* ucx [a-z0-9,]*$'
}

@test "RDMA: libfabric's verbs provider passes, and its failure is a warning that changes no setting" {
    local plugin=('NCCL_NET=AWS Libfabric' FI_PROVIDER=verbs)
    TIMEOUT=40 in_guests "${plugin[@]}" strict,report=libfabric.json -N2 true
    succeeded
    silent
    jq -e '.rdma.libfabric == "passed"' "$GUESTS/libfabric.json"
    drop_on_n2 'udp dport 4791'
    in_guests "${plugin[@]}" on -N2 sh -c "$RDMA"
    guests on n2 nft flush ruleset
    succeeded
    one_message warning libfabric-failed
    says 'n1 rxe0 -> n2 rxe0'
    lines_with 2 ' hca  off  gid  '
}

@test "RDMA: a GID index that is wrong on one node stops the job, and the message names the right one" {
    # Index 1 is unreachable, 2 is empty, and 3 works.
    guests on n2 sh -c 'ip -4 addr flush data0; sleep 1; for net in 80 79 78; do ip addr add 10.$net.0.2/24 dev data0; sleep 1; done
        ip addr del 10.79.0.2/24 dev data0'
    drop_on_n2 'ip daddr 10.80.0.2'
    # Only a program that has GPUs and is linked with NCCL is certain to fail.
    cp "$BUILD/tests/fake_gpu.so" "$GUESTS/libnccl.so.2"
    cc -x c - -o "$GUESTS/nccl-program" -L"$GUESTS" -Wl,--no-as-needed,-rpath,/run/share -l:libnccl.so.2 <<<'int main(void) {}'
    in_guests HWLOC_XMLFILE=/run/share/machine.xml NCCL_IB_GID_INDEX=1 on -N2 --gres=gpu:2 ./nccl-program
    local first_status=$status first_output=$output
    rdma_variables on
    guests on n2 sh -c 'nft flush ruleset; ip -4 addr flush data0; sleep 1; ip addr add 10.78.0.2/24 dev data0'
    status=$first_status output=$first_output stopped gid-index
    output=$first_output says 'on n2, index 3 works on rxe0:1 \(10.78.0.2\)'
    says '^n1 hca =rxe0:1 off  gid  '
    says '^n2 hca =rxe0:1 off  gid 3 '
}

@test "RDMA: unequal MTUs name both ports" {
    guests on n1 ip link set data0 mtu 9000
    rdma_variables on
    guests on n1 ip link set data0 mtu 1500
    says 'n2 rxe0:1 has MTU 1024, and n1 rxe0:1 has MTU 4096'
}

@test "RDMA: of two devices, the one on an isolated link is left out, and perftest completes only then" {
    # rxe0 is created again, so that the isolated device comes first.
    both 'ip link add lone0 up type veth peer name lone1; ip link set lone1 up; ip addr add 10.90.0.$NODE/24 dev lone0
        rdma link add rxe1 type rxe netdev lone0; rdma link del rxe0; rdma link add rxe0 type rxe netdev data0'
    perftest='if [ $SLURM_PROCID = 1 ]; then until grep -q listening server; do sleep 0.5; done; peer=n1; else
        (until ss -Hltn | grep -q :18515; do sleep 0.5; done; echo listening >server) & fi
        timeout 60 ib_send_bw ${COMM_TUNE_NIC:+-d $COMM_TUNE_NIC} -F -x 1 -s 8192 -n 10 $peer && echo perftest-done'
    : >"$GUESTS/server"
    in_guests off -N2 -K sh -c "$perftest"
    says 'Device *: rxe1'
    never_says perftest-done
    : >"$GUESTS/server"
    in_guests on -N2 sh -c "$RDMA; $perftest"
    lines_with 2 ' hca =rxe0:1 .* nic rxe0 '
    says 'RDMA on rxe1:1 does not work'
    lines_with 2 '^perftest-done'
}
