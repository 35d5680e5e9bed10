#!/usr/bin/env bats
# Networks that pass a simple probe and still harm a job, and who is blamed. Each test first shows what a job meets.

load helpers

setup() {
    needs_namespaces
    [[ $BATS_TEST_DESCRIPTION == three\ nodes* ]] && NODES=3
    start_rig "${NODES:-2}"
}

# Runs a command, and sets $megabytes to what n1 sent on an interface meanwhile.
count_traffic() { # INTERFACE CMD...
    local before
    before=$(sent_bytes "$1")
    "${@:2}"
    megabytes=$((($(sent_bytes "$1") - before) / 1000000))
}

stock_fails() { run slurm srun -N2 --mpi=pmix --kill-on-bad-exit ./exchange 4 2 && failed && never_says exchange-ok; }

long_exchange() { run slurm srun -N"${NODES:-2}" --mpi=pmix "$@" ./exchange 40; }

# A node that is too busy to send faster than the slow link cannot rank it. That launch keeps each library's own choice.
# Without BATS_TEST_TMPDIR, `fail` leaves no mark.
in_three_launches() { BATS_TEST_TMPDIR='' "$@" || BATS_TEST_TMPDIR='' "$@" || "$@"; }

mpi_avoids_data() { count_traffic data0 long_exchange --comm-tune=strict && ran && silent && [ "$megabytes" -lt 15 ]; }

lists_avoid_data() {
    run tuned on -N2 -- printenv NCCL_SOCKET_IFNAME GLOO_SOCKET_IFNAME UCX_NET_DEVICES
    lines_with 6 '^=?mgmt0$'
}

check_warns_of_data() {
    quick_check
    says '^warning: data0 is not used: .*\[slow-network\]' && says 'link speed 10 Gb/s, measured'
}

@test "slower_second_network: no library gets the slower one, and check says so" {
    fault_slower_second_network
    count_traffic data0 long_exchange
    [ "$megabytes" -gt 30 ]
    in_three_launches mpi_avoids_data
    in_three_launches lists_avoid_data
    in_three_launches check_warns_of_data
}

# A veth always reports 10 Gb/s, so data0 becomes a bridge with a second port of 100 Gb/s.
raise_link_speed() { # NUMBER
    inside "n$1" ip addr flush data0
    rename "n$1" data0 port0
    inside "n$1" "$PYTHON" "$ROOT/tests/programs/tap.py" tap0 100000 >/dev/null 2>&1 3>&-
    inside "n$1" sh -c 'ip link add data0 type bridge && ip link set port0 master data0 && ip link set tap0 master data0 up'
    address "n$1" data0 "10.78.0.$1/24"
    eventually inside "n$1" grep -qx up /sys/class/net/data0/operstate
}

@test "a higher link speed wins, unless that network measures far slower" {
    [ -e /dev/net/tun ] || skip "needs /dev/net/tun"
    for i in 1 2; do raise_link_speed "$i"; done
    variable strict GLOO_SOCKET_IFNAME
    lines_with 2 '^n[12] data0$'
    for node in n1 n2; do throttle "$node" port0 500mbit; done
    in_three_launches lists_avoid_data
}

@test "eight_equal_networks: Gloo keeps the one interface that it would have used" {
    fault_eight_equal_networks
    variable strict GLOO_SOCKET_IFNAME
    silent
    lines_with 2 '^n[12] mgmt0$'
}

@test "three nodes, lossy_data: the job avoids it, and the warning names n2" {
    fault_lossy_data
    count_traffic data0 stock_exchange
    [ "$megabytes" -gt 8 ]
    count_traffic data0 long_exchange --comm-tune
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

@test "virtual_ip, blocked_second_subnet: a stop names the node and the address" {
    fault_virtual_ip
    stock_fails
    exchange timeout=0.5
    stopped second-address
    says 'mgmt0 on n2, because of its second address 192.168.9.2,'
    variable on GLOO_SOCKET_IFNAME
    lines_with 2 '^n[12] mgmt0$'
    on n2 ip addr del 192.168.9.2/24 dev mgmt0
    block_second_subnet
    stock_fails
    exchange timeout=0.5
    stopped second-address
    says 'n2 has 10.77.0.2 and 192.168.7.2'
}

@test "virtual_ip_with_a_way_out: the job runs on the slower network" {
    fault_virtual_ip_with_a_way_out
    stock_fails
    exchange
    ran
    one_message warning second-address
    says 'falling back to data0'
    # Whether one end is enough depends on which node connects first.
    variable on OMPI_MCA_btl_tcp_bandwidth_data0
    lines_with 2 '^n[12] [0-9]+$'
}

@test "two_nics_in_one_subnet: a warning gives the routes that cure it" {
    fault_two_nics_in_one_subnet
    count_traffic data1 long_exchange
    ran
    [ "$megabytes" = 0 ]
    exchange
    ran
    one_message warning shared-subnet
    [ "$(grep -c 'ip rule add' <<<"$output")" = 2 ]
    for node in n1 n2; do
        on "$node" sysctl -qw net.ipv4.conf.all.arp_ignore=1 net.ipv4.conf.all.arp_announce=2
        on "$node" sh -ec "$(sed -n "s/.*on $node: //p" <<<"$output"); ip neigh flush all"
    done
    count_traffic data1 long_exchange --comm-tune=strict
    ran
    silent
    [ "$megabytes" -gt 8 ]
}

@test "three nodes, dead_switch_port: the cause is n2's link, which a firewall on n2 is not taken for" {
    exchange
    fault_dead_switch_port
    stock_never_finishes
    exchange
    ran
    one_message warning network-fallback
    says 'data0 is unreachable on n2;'
    says 'likely cause: the link of n2'
    inside switch ip link set data-n2 master data
    for node in n1 n2 n3; do on "$node" ip neigh flush all; done
    fault_data_firewalled
    exchange
    says 'data0 is unreachable on n2;'
    says 'likely cause: a firewall'
}

@test "three nodes, ring_of_three: nobody is blamed" {
    fault_ring_of_three
    exchange report=report.json
    ran
    never_says '--exclude'
    jq -e 'all(.findings[]; .nodes == [])' report.json
    run_json slurm comm-tune check --json --tune=timeout=0.5 -- -N3
    holds '.suspects == [] and .exclude == ""'
}

@test "two nodes that fail with each other are a pair" {
    fault_data_firewalled
    exchange report=report.json
    says 'data0 is unreachable between n1 and n2;'
    never_says '--exclude'
    jq -e '.findings[0] | .nodes == [] and .pairs == [["n1", "n2"]]' report.json
}

quick_check() { run slurm comm-tune check --quick -- -N2; }
check_finds_gloo_slow() { quick_check && says 'without comm-tune, Gloo would be slow: it uses mgmt0, and data0 is faster'; }

@test "check --quick says what a job without comm-tune would meet" {
    quick_check
    succeeded
    never_says untuned-job
    fault_slow_management
    in_three_launches check_finds_gloo_slow
    fault_own_name_is_loopback
    quick_check
    says 'Gloo would hang or fail: it uses the host name'
    says 'export GLOO_SOCKET_IFNAME=data0'
    GLOO_SOCKET_IFNAME=data0 quick_check
    never_says 'Gloo would'
}

@test "a carriage return in Open MPI's file: the message names the line" {
    mkdir .openmpi
    printf '# ours\r\nbtl_tcp_if_include = data0\r\n' >.openmpi/mca-params.conf
    stock_fails
    exchange
    stopped setting-no-interface
    says 'btl_tcp_if_include=data0\\r '
    says 'line 2 of .*mca-params.conf ends with a carriage return'
}

@test "OMP_PROC_BIND leaves PyTorch one CPU, and a note says so" {
    [ "$(nproc)" -gt 1 ] || skip "needs two CPUs"
    cat >cpus.py <<'PYTHON'
import os, torch.distributed
torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
print("cpus", len(os.sched_getaffinity(0)))
PYTHON
    OMP_PROC_BIND=true run tuned on -N1 -- "$PYTHON" cpus.py
    says '^cpus 1$'
    one_message note openmp-binding
}
