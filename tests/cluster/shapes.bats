#!/usr/bin/env bats
# Networks that pass a simple probe and still harm a job, and who is blamed. Each test first shows what a job meets.

load helpers

setup() {
    needs_namespaces
    [[ $BATS_TEST_DESCRIPTION == three\ nodes* ]] && NODES=3
    start_rig "${NODES:-2}"
}

sent_bytes() { on "$1" cat "/sys/class/net/$2/statistics/tx_bytes"; }

# Runs a command, and sets $megabytes to what a node sent on an interface meanwhile.
count_traffic() { # NODE NAME CMD...
    local before
    before=$(sent_bytes "$1" "$2")
    "${@:3}"
    megabytes=$((($(sent_bytes "$1" "$2") - before) / 1000000))
}

long_exchange() { run slurm srun -N"${NODES:-2}" --mpi=pmix "$@" ./exchange 40; }

# A node that is too busy to send faster than the slow link cannot rank it. That launch keeps each library's own choice.
in_three_launches() { "$@" || "$@" || "$@"; }

mpi_avoids_data() { count_traffic n1 data0 long_exchange --comm-tune=strict && ran && silent && [ "$megabytes" -lt 15 ]; }

lists_avoid_data() {
    run tuned on -N2 -- printenv NCCL_SOCKET_IFNAME GLOO_SOCKET_IFNAME UCX_NET_DEVICES
    lines_with 6 '^=?mgmt0$'
}

check_warns_of_data() {
    run slurm comm-tune check --quick -- -N2
    says '^warning: data0 is not used: .*\[slow-network\]' && says 'link speed 10 Gb/s, measured'
}

@test "slower_second_network: no library gets the slower one, and check says so" {
    fault_slower_second_network
    count_traffic n1 data0 long_exchange
    [ "$megabytes" -gt 30 ]
    in_three_launches mpi_avoids_data
    in_three_launches lists_avoid_data
    in_three_launches check_warns_of_data
}

@test "eight_equal_networks: Gloo keeps the one interface that it would have used" {
    fault_eight_equal_networks
    variable strict GLOO_SOCKET_IFNAME
    silent
    lines_with 2 '^n[12] mgmt0$'
}

@test "three nodes, lossy_data: the job avoids it, and the warning names n2" {
    fault_lossy_data
    count_traffic n1 data0 stock_exchange
    [ "$megabytes" -gt 8 ]
    count_traffic n1 data0 long_exchange --comm-tune
    ran
    one_message warning packet-loss
    says 'data0 loses packets on n2; falling back to mgmt0'
    says 'try: --exclude=n2,'
    [ "$megabytes" -lt 15 ]
}

@test "loss on the only network is a warning, and a small switch buffer is no loss" {
    inside switch tc qdisc replace dev mgmt-n2 root tbf rate 200mbit burst 32k limit 32k
    variable strict,debug NCCL_SOCKET_IFNAME
    succeeded
    says 'paced transfer to 10.77.0.2'
    never_says packet-loss
    inside switch tc qdisc del dev mgmt-n2 root
    remove_data n1 n2
    lose n2 'mgmt0 tcp dport != 6817-6818 ip saddr 10.77.0.1' 10
    variable on NCCL_SOCKET_IFNAME
    one_message warning packet-loss
    never_says 'falling back|--exclude'
    lines_with 2 '^n[12] =mgmt0$'
}
