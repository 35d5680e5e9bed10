#!/usr/bin/env bats
# Broken networks. Where a fault should bite, the test first shows that it does.
# shellcheck disable=SC2030,SC2031 # each test is a subshell on purpose

load helpers

setup() {
    needs_namespaces
    [[ $BATS_TEST_DESCRIPTION == four\ nodes* ]] && NODES=4
    start_rig "${NODES:-2}"
}

@test "healthy: the job runs in silence, on every network" {
    exchange strict
    ran
    silent
    variable on NCCL_SOCKET_IFNAME
    lines_with 2 '^n[12] =(data0,mgmt0|data0|mgmt0)$'
}

@test "neither a healthy rig nor a launch that fails passes for a fault that bites" {
    local -x VIA=
    # These failures are expected, so the teardown is not to learn of them.
    BATS_TEST_TMPDIR=$PWD run stock_never_finishes
    failed
    rm exchange
    BATS_TEST_TMPDIR=$PWD run stock_never_finishes
    failed
}

@test "same_docker_address: the scatter finishes on all 48 ranks" {
    fault_same_docker_address
    stock_never_finishes
    LIMIT=200 run tuned on --mpi=pmix -N2 -n48 -- "$PYTHON" scatter.py
    succeeded
    silent
    lines_with 48 '^scatter-ok'
}

@test "island_bridge: the job runs, even under strict" {
    fault_island_bridge
    stock_never_finishes
    exchange strict
    ran
    silent
}

@test "mtu_black_hole: the job runs on the other network, and the warning names the MTU" {
    fault_mtu_black_hole
    stock_never_finishes
    exchange
    ran
    one_message warning mtu-black-hole
    says 'data0 .*MTU 9000'
}

@test "data_firewalled: a warning, which is a stop under strict and nothing when ignored" {
    fault_data_firewalled
    stock_never_finishes
    exchange
    ran
    one_message warning network-fallback
    exchange strict
    stopped network-fallback
    exchange strict,ignore=network-fallback
    ran
    silent
}

@test "only_slurm_ports_open: a stop names the nodes and the firewall" {
    fault_only_slurm_ports_open
    stock_never_finishes
    run tuned on -N2 -n8 --mpi=pmix -- ./exchange
    stopped no-network
    says 'n1 -> n2'
    says 'n2 -> n1'
    says 'likely cause: a firewall'
}

@test "a firewall that rejects is not taken for a missing route" {
    block_job_ports n1 '10.77.0.2, 10.78.0.2' reject
    variable strict,timeout=0.5 RANK
    stopped no-network
    says 'likely cause: a firewall'
    never_says 'no route'
}

@test "repair and observe never stop, and observe changes nothing" {
    fault_only_slurm_ports_open
    variable repair,timeout=0.5 NCCL_SOCKET_IFNAME
    succeeded
    one_message warning no-network
    for node in n1 n2; do on "$node" nft flush ruleset; done
    fault_data_firewalled
    variable observe NCCL_SOCKET_IFNAME
    one_message warning network-fallback
    lines_with 2 '^n[12] unset'
}

@test "pinned_name_missing: a stop names the node, the variable and the node's own name for it" {
    fault_pinned_name_missing
    stock_never_finishes
    exchange
    stopped setting-no-interface
    says 'OMPI_MCA_btl_tcp_if_include=data0 .* on n2'
    never_says NCCL # the step has no GPU
    says 'is called enp5s0'
}

@test "interfaces with different names are matched by their network" {
    fault_slow_management
    rename n2 data0 enp5s0
    variable on GLOO_SOCKET_IFNAME
    says '^n1 data0$'
    says '^n2 enp5s0$'
}

@test "empty_variable: an empty value counts as unset" {
    fault_empty_variable
    stock_never_finishes
    exchange
    ran
    silent
    OMPI_MCA_btl_tcp_if_exclude='' exchange
    ran
}

@test "slow_management: the job runs on the fast network alone" {
    fault_slow_management
    stock_exchange
    on n1 tc -s qdisc show dev mgmt0 | grep -qE 'Sent [0-9]{7,} bytes'
    exchanges_on data0 strict
    silent
}

@test "an ib0 that leads nowhere is left out, with a warning" {
    fault_dead_ib0
    variable on NCCL_SOCKET_IFNAME
    one_message warning network-fallback
    never_says '^n[12] .*ib0'
}

@test "a bridge with a container's name is used where it is the fabric" {
    fault_slow_management
    rename n1 data0 br-4f2a
    rename n2 data0 br-4f2a
    variable on NCCL_SOCKET_IFNAME
    lines_with 2 '^n[12] =br-4f2a$'
}

@test "two interfaces in one subnet, with the routes in another order" {
    fault_route_order
    stock_never_finishes
    exchange
    ran
    lines_with 1 'comm-tune:'
    says 'n1  route 10.78.0.0/24 dev data0'
    says 'n2  route 10.78.0.0/24 dev data1'
}

@test "IPv6 alone on the fast network: NCCL and Gloo get it, and MPI gets IPv4" {
    fault_ipv6_fast_network
    run tuned on -N2 -- printenv NCCL_SOCKET_IFNAME GLOO_SOCKET_IFNAME UCX_NET_DEVICES
    lines_with 2 '^=data0$'
    lines_with 2 '^data0$'
    lines_with 2 '^mgmt0$'
    exchange
    ran
    run tuned torch -N2 -- "$PYTHON" train.py
    lines_with 2 '^train-ok'
}

@test "a dead IPv6 address beside a working IPv4 one holds Open MPI to IPv4" {
    for i in 1 2; do
        address "n$i" mgmt0 "2001:db8:77::$i/64"
        address "n$i" data0 "2001:db8:78::$i/64"
        drop "n$i" 'meta nfproto ipv6 meta l4proto tcp'
    done
    variable strict OMPI_MCA_btl_tcp_disable_family
    lines_with 2 '^n[12] 6$'
    exchange
    ran
    silent
}

@test "IPv4 is firewalled on the fast network, and IPv6 is not: NCCL is held to IPv6" {
    fault_slow_management
    address n1 data0 fd00:78::1/64
    address n2 data0 fd00:78::2/64
    drop n2 'iifname data0 meta nfproto ipv4'
    run tuned on -N2 -- printenv NCCL_SOCKET_IFNAME NCCL_SOCKET_FAMILY
    lines_with 2 '^=data0$'
    lines_with 2 '^AF_INET6$'
}

@test "a parameter file's exclude list is extended, and no include list is set beside it" {
    fault_island_bridge
    mkdir .openmpi
    echo 'btl_tcp_if_exclude = lo,docker0' >.openmpi/mca-params.conf
    stock_never_finishes
    exchange
    ran
    silent
    variable on OMPI_MCA_btl_tcp_if_include
    lines_with 2 unset
    variable on OMPI_MCA_btl_tcp_if_exclude
    lines_with 2 ' lo,docker0,virbr0$'
}

@test "on a healthy cluster, a wrapper may set an exclude list after the task has started" {
    run tuned on -N2 --mpi=pmix -- env OMPI_MCA_btl_tcp_if_exclude=lo,docker0 ./exchange
    ran
    silent
}

@test "an explicit setting is kept where it works, and a stop names its file where it does not" {
    fault_island_bridge
    NCCL_SOCKET_IFNAME=mgmt variable on NCCL_SOCKET_IFNAME
    lines_with 2 '^n[12] mgmt$'
    echo NCCL_SOCKET_IFNAME=virbr >nccl.conf
    NCCL_CONF_FILE=$PWD/nccl.conf exchange
    ran
    silent
    mkdir .openmpi
    echo 'btl_tcp_if_include = virbr0' >.openmpi/mca-params.conf
    stock_never_finishes
    exchange timeout=0.5
    stopped setting-unreachable
    says "error: btl_tcp_if_include=virbr0 \(from $PWD/.openmpi/mca-params.conf\)"
}

@test "net= picks a network by name or by subnet, and stops where that one is dead" {
    exchanges_on mgmt0 net=mgmt0
    variable net=10.78.0.0/16 NCCL_SOCKET_IFNAME
    lines_with 2 '^n[12] =data0$'
    exchange net=ib7
    stopped net-unusable
    fault_data_firewalled
    exchange net=data0,timeout=0.5
    stopped net-unusable
}

@test "a firewall that leaves the job's own port range open stops nothing" {
    export OMPI_MCA_btl_tcp_port_min_v4=45000 OMPI_MCA_btl_tcp_port_range_v4=4
    for node in n1 n2; do firewall "$node" 'tcp dport 45000-45003 accept'; done
    fault_only_slurm_ports_open
    # Slurm's PMIx would otherwise open ephemeral ports of its own.
    run tuned strict -N2 --mpi=pmix --export=ALL,SLURM_PMIX_DIRECT_CONN=false -- ./exchange
    ran
    silent
}

@test "an exclude list that forgets loopback is extended" {
    export OMPI_MCA_btl_tcp_if_exclude=docker0
    stock_never_finishes
    exchange
    ran
    silent
}

@test "a firewall on Open MPI's own low ports costs that network" {
    for node in n1 n2; do drop "$node" 'iifname data0 tcp dport 1024-9999'; done
    stock_never_finishes
    exchange
    ran
    one_message warning network-fallback
}

@test "Open MPI is kept off an interface with an alias" {
    for i in 1 2; do inside "n$i" ip addr add "192.168.9.$i/24" dev data0 label data0:1; done
    stock_never_finishes
    exchange
    ran
}

@test "the same second address on both nodes costs neither the job nor its fast network" {
    fault_slow_management
    for node in n1 n2; do address "$node" data0 192.168.9.1/24; done
    exchanges_on data0
}

@test "Open MPI takes an interface whose name starts with a digit" {
    fault_slow_management
    for node in n1 n2; do rename "$node" data0 10g0; done
    exchanges_on 10g0
}

@test "a network that is down on one node is a warning" {
    on n2 ip link set data0 down
    exchange
    ran
    one_message warning network-fallback
    says 'data0 is missing on n2'
}

@test "a routed network, with a subnet for each node, is tested and used" {
    fault_slow_management
    inside switch sh -c 'sysctl -qw net.ipv4.ip_forward=1; ip addr add 10.81.1.254/24 dev data; ip addr add 10.81.2.254/24 dev data'
    for i in 1 2; do
        on "n$i" sh -c "ip -4 addr flush data0; ip addr add 10.81.$i.1/24 dev data0; ip route add 10.81.0.0/16 via 10.81.$i.254"
    done
    variable strict NCCL_SOCKET_IFNAME
    silent
    lines_with 2 '^n[12] =data0$'
    rename n2 data0 ens9
    on n2 ip route add 10.81.0.0/16 via 10.81.2.254
    variable strict NCCL_SOCKET_IFNAME
    says '^n1 =data0$'
    says '^n2 =ens9$'
}

@test "four nodes: one that rejects connections is the one to exclude" {
    block_job_ports n3 '10.77.0.1-10.77.0.4, 10.78.0.1-10.78.0.4' reject
    exchange strict,timeout=0.5
    stopped no-network
    says 'error: n3 cannot be reached on any network'
    says 'try: --exclude=n3,'
}

@test "four nodes: one blocked pair costs that network, and names the pair" {
    drop n4 'ip saddr 10.78.0.2'
    stock_never_finishes
    exchange
    ran
    one_message warning network-fallback
    says 'data0 is unreachable between n2 and n4;'
    never_says --exclude
}

@test "four nodes: two halves on different switches, on each network in another way" {
    drop n1 'ip saddr 10.77.0.3 tcp dport != 6817-6818 tcp flags syn / syn,ack'
    for node in n3 n4; do inside switch ip link set "data-$node" nomaster; done
    exchange strict,timeout=0.5
    stopped no-network
}

@test "four nodes: a network that is slow on one node alone is left out" {
    throttle n3 data0 200mbit
    variable on NCCL_SOCKET_IFNAME
    lines_with 4 '^n[1-4] =mgmt0$'
}
