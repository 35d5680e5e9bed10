# shellcheck shell=bash
# Random clusters with random faults, as lines of shell in $scenario.
# shellcheck disable=SC2154 # pick sets picked

# Slurm's own connections must stay, or there would be no launch to judge.
NOT_SLURM='ip saddr != 10.77.0.250 tcp dport != 6817-6818 tcp sport != 6817-6818'

# Each adds one line of shell to the scenario, so that a failure shows how to build its cluster again.
add() { scenario+="$*"$'\n'; }

add_network() {
    local members=() i
    for i in $(seq "$NODES"); do members+=("n$i=10.$1.0.$i/24"); done
    pick eth ib ens
    names+=("$picked$1")
    add network "$picked$1" "${members[@]}"
}

add_islands() {
    local i
    pick docker virbr ib
    for i in $(seq $((RANDOM % NODES + 1))); do add island "n$i" "$picked$1" "172.$1.0.$((RANDOM % 2 ? 1 : i))/16"; done
    names+=("$picked$1")
}

add_fault() {
    local node=$((RANDOM % NODES + 1)) other=$((RANDOM % NODES + 1)) verdict
    pick drop reject
    verdict=$picked
    pick "${names[@]}"
    case $((RANDOM % 9)) in
    0) add firewall "n$node" "'iifname $picked $NOT_SLURM $verdict'" ;;
    1) add firewall "n$node" "'iifname != lo $NOT_SLURM tcp flags syn / syn,ack $verdict'" ;;
    2) add firewall "n$node" "'ip saddr & 0.0.0.255 == 0.0.0.$other iifname != lo $NOT_SLURM $verdict'" ;;
    3) add firewall "n$node" "'ip saddr 10.78.0.$other iifname data0 $verdict'" ;;
    4) add throttle "n$node" data0 500mbit ;;
    5) add "for i in \$(seq $NODES); do jumbo n\$i \$((i == $node ? 1500 : 9000)); done" ;;
    6) add inside switch ip link set "data-n$node" down ;;
    7) add inside switch ip link set "data-n$node" nomaster ;;
    8) add drop "n$node" "'$NOT_SLURM numgen random mod 200 < 1'" ;;
    esac
}

# Sets $NODES and $scenario, and $names to the cluster's interfaces.
make_cluster() { # SEED
    RANDOM=$1 scenario='' names=(mgmt0 data0)
    NODES=$((RANDOM % 3 + 2))
    ((RANDOM % 2)) || add_network 20
    ((RANDOM % 2)) || add_islands 21
    for ((faults = RANDOM % 4; faults > 0; faults--)); do add_fault; done
}
