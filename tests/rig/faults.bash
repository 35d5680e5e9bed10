# shellcheck shell=bash
# Network faults for a running rig. The caller defines `on NODE CMD...`.

# A rig on loopback has the host's own network, which no fault may touch.
inside() {
    [ -e "$RIG/init" ] || { echo "faults need a rig in namespaces" >&2 && return 1; }
    on "$@"
}

# An interface that is up and has an address, but is connected to nothing.
island() { # NODE NAME CIDR
    inside "$1" sh -c "ip link add $2 type veth peer name x$2 && ip addr add $3 dev $2 && ip link set x$2 up && ip link set $2 up"
}

# One more network between the nodes.
network() { # NAME NODE=CIDR...
    local name=$1 member
    inside switch ip link add "$name" up type bridge
    for member in "${@:2}"; do attach "$name" "${member%=*}" "$name" "${member#*=}"; done
}

attach() { # BRIDGE NODE NAME CIDR
    inside switch ip link add "$3-$2" up master "$1" type veth peer name "$3" netns "$(<"$RIG/$2.holder")"
    address "$2" "$3" "$4"
}

# Joins two nodes directly, without a switch.
cable() { # NODE NAME CIDR NODE NAME CIDR
    inside "$1" ip link add "$2" type veth peer name "$5" netns "$(<"$RIG/$4.holder")"
    address "$1" "$2" "$3" && address "$4" "$5" "$6"
    # The kernel can take a second to report the carrier.
    inside "$1" timeout 10 sh -c "until ip link show $2 | grep -q 'state UP'; do sleep 0.1; done"
    inside "$4" timeout 10 sh -c "until ip link show $5 | grep -q 'state UP'; do sleep 0.1; done"
}

remove_data() { for node; do inside "$node" ip link del data0; done; }

address() { # NODE NAME CIDR
    local nodad=
    [[ $3 == *:* ]] && nodad=nodad
    inside "$1" sh -c "ip addr add $3 dev $2 $nodad && ip link set $2 up"
}

firewall() { # NODE RULE
    inside "$1" nft "add table inet f; add chain inet f i { type filter hook input priority 0; }; add rule inet f i $2"
}

drop() { firewall "$1" "$2 drop"; }
lose() { drop "$1" "iifname $2 numgen random mod 100 < $3"; } # NODE NAME PERCENT
throttle() { inside "$1" tc qdisc replace dev "$2" root tbf rate "$3" burst 256k latency 50ms; }
throttle_inbound() { throttle switch "data-$1" "$2"; }
rename() { inside "$1" sh -c "ip link set $2 down && ip link set $2 name $3 && ip link set $3 up"; }

throttle_toward() { # NODE ADDRESS RATE
    inside "$1" tc -batch - <<BATCH
qdisc add dev data0 root handle 1: htb
class add dev data0 parent 1: classid 1:1 htb rate $3 burst 256k quantum 65536
filter add dev data0 parent 1: protocol ip u32 match ip dst $2 flowid 1:1
BATCH
}

# These nodes get a switch of their own on the data network.
split_data() { # NODE...
    inside switch ip link add apart up type bridge
    for node; do inside switch ip link set "data-$node" master apart; done
}

# Without gso_max_segs 1, veth carries oversized TCP segments through a port with a small MTU and hides the fault.
jumbo() { # NODE SWITCH-PORT-MTU
    inside "$1" ip link set data0 mtu 9000 gso_max_segs 1
    inside switch ip link set "data-$1" mtu "$2"
}

# New connections between compute nodes, on any port but Slurm's own.
block_job_ports() { # NODE SOURCES [VERDICT]
    firewall "$1" "ip saddr { $2 } tcp dport != 6817-6818 tcp flags syn / syn,ack ${3:-drop}"
}

# Written in place, because the file is mounted.
host_entry() { # NODE NAME ADDRESS
    local others
    others=$(grep -v " $2\$" "$RIG/hosts-$1")
    printf '%s\n%s %s\n' "$others" "$3" "$2" >"$RIG/hosts-$1"
}

fault_healthy() { :; }
fault_same_docker_address() { island n1 docker0 172.17.0.1/16 && island n2 docker0 172.17.0.1/16; }
fault_island_bridge() { island n1 virbr0 192.168.122.1/24 && island n2 virbr0 192.168.122.2/24; }
fault_dead_ib0() { island n1 ib0 192.168.50.1/24 && island n2 ib0 192.168.50.2/24; }
fault_mtu_black_hole() { jumbo n1 9000 && jumbo n2 1500; }
fault_data_firewalled() { drop n2 'iifname data0'; }
fault_slow_management() { throttle n1 mgmt0 200mbit && throttle n2 mgmt0 200mbit; }
fault_lossy_data() { lose n2 data0 10; }
fault_dead_switch_port() { inside switch ip link set data-n2 nomaster; }

# Both networks declare 10 Gb/s, and only mgmt0 carries it.
fault_slower_second_network() { throttle n1 data0 2gbit && throttle n2 data0 2gbit; }

# n2 has a second address on mgmt0, to which n1 has no route.
fault_virtual_ip() { remove_data n1 n2 && address n2 mgmt0 192.168.9.2/24; }
fault_virtual_ip_with_a_way_out() { address n2 mgmt0 192.168.9.2/24 && throttle n1 data0 200mbit && throttle n2 data0 200mbit; }

fault_blocked_second_subnet() { remove_data n1 n2 && block_second_subnet; }

block_second_subnet() {
    for i in 1 2; do
        address "n$i" mgmt0 "192.168.7.$i/24"
        drop "n$i" 'ip daddr 192.168.7.0/24'
    done
}

# Three nodes, each with a cable and a subnet to each of the others.
fault_ring_of_three() {
    remove_data n1 n2 n3
    cable n1 p0 10.12.0.1/24 n2 p1 10.12.0.2/24
    cable n2 p0 10.23.0.2/24 n3 p1 10.23.0.3/24
    cable n3 p0 10.31.0.3/24 n1 p1 10.31.0.1/24
}

fault_eight_equal_networks() {
    for i in 1 2 3 4 5 6; do network "data$i" "n1=10.8$i.0.1/24" "n2=10.8$i.0.2/24"; done
}

# data1 is on data0's switch and in its subnet, so all traffic leaves by data0, which has the first route.
fault_two_nics_in_one_subnet() { attach data n1 data1 10.78.0.11/24 && attach data n2 data1 10.78.0.12/24; }

# As on a bond or in a cloud, one TCP stream gets only a part of the link: 1 of 16 traffic classes, by its source port.
fault_capped_streams() {
    fault_slow_management
    for node in n1 n2; do
        {
            echo "qdisc add dev data0 root handle 1: htb"
            for class in $(seq 16); do
                echo "class add dev data0 parent 1: classid 1:$class htb rate 1gbit burst 256k quantum 65536"
                echo "filter add dev data0 parent 1: protocol ip u32 match ip sport $((2 * class - 2)) 0x1e flowid 1:$class"
            done
        } | inside "$node" tc -batch -
    done
}

fault_only_slurm_ports_open() {
    block_job_ports n1 '10.77.0.2, 10.78.0.2'
    block_job_ports n2 '10.77.0.1, 10.78.0.1'
}

fault_pinned_name_missing() {
    rename n2 data0 enp5s0
    export OMPI_MCA_btl_tcp_if_include=data0 NCCL_SOCKET_IFNAME=data0
}

fault_empty_variable() {
    fault_island_bridge
    export OMPI_MCA_btl_tcp_if_include='' NCCL_SOCKET_IFNAME=''
}

# data1 is in data0's subnet but on another switch, and has the first route on n2 alone.
fault_route_order() {
    network data1 n1=10.78.0.11/24 n2=10.78.0.12/24
    inside n2 sh -c 'ip link set data0 down && ip link set data0 up'
    for node in n1 n2; do inside "$node" sysctl -qw net.ipv4.conf.all.rp_filter=1; done
}

fault_ipv6_fast_network() {
    fault_slow_management
    for i in 1 2; do
        inside "n$i" ip -4 addr flush data0
        address "n$i" data0 "fd00:78::$i/64"
    done
}

fault_name_is_loopback() { host_entry n1 n1 127.0.1.1 && host_entry n2 n2 127.0.1.1; }
fault_own_name_is_loopback() { fault_name_is_loopback; }

fault_name_is_link_local() {
    for i in 1 2; do
        island "n$i" usb0 "169.254.$i.1/24"
        host_entry "n$i" "n$i" "169.254.$i.1"
    done
}
