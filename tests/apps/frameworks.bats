#!/usr/bin/env bats
# The guide's recipes, with the frameworks' current releases.
# shellcheck disable=SC2016,SC2030,SC2031 # sed matches a literal $; bats sets output in each test

load helpers

setup() {
    start_rig
    needs_namespaces # some of these look for their address by a route to the internet, and the rig has none
    export LIMIT=180 OMP_NUM_THREADS=1 JAX_PLATFORMS=cpu TPU_SKIP_MDS_QUERY=1
}

use_torch() { use_environment torch python=3.12 pytorch-cpu accelerate lightning submitit; }

results() { grep -oE '(result:|train-ok) .*' <<<"$output" | sort; }

same_as_stock() { # HEADING
    local stock
    run_stock_recipe "$1" && succeeded && stock=$(results) || return
    run_recipe "$1" && succeeded && silent || return
    [[ -n $stock && $(results) == "$stock" ]] || fail "without comm-tune: $stock"
}

# The job must get as far as its rendezvous or first collective, and PATTERN shows that it did.
stock_fails() { # HEADING PATTERN [SED-SCRIPT]
    recipe "$1" | sed "/^#SBATCH --comm-tune/d; ${3:-}" >stock.sbatch
    run_batch_until "$2" stock.sbatch && says "$2" && [ -z "$(results)" ]
}

# For a job that would wait for many minutes after its error.
run_batch_until() { # PATTERN FILE
    : >"$2.out"
    slurm sbatch --quiet --output="$2.out" "$2"
    for _ in $(seq "$LIMIT"); do
        if grep -qE -- "$1" "$2.out" || has_no_jobs; then break; fi
        sleep 1
    done
    output=$(<"$2.out")
    slurm scancel --user="$(id -un)"
    eventually has_no_jobs
}

run_changed_recipe() { # HEADING SED-SCRIPT
    recipe "$1" | sed "$2" >changed.sbatch && run_batch changed.sbatch
}

@test "torchrun: the recipe gives the same result as without comm-tune" {
    use_torch
    same_as_stock torchrun
    lines_with 4 'train-ok [0-3] 4$'
}

@test "torchrun: an endpoint that it does not know as its own is repaired" {
    use_torch
    fault_own_name_is_loopback
    stock_fails torchrun 'RendezvousConnectionError' 's/"$first:29500"/10.78.0.1:29500 --rdzv_conf=read_timeout=5/'
    run_changed_recipe torchrun 's/"$first:29500"/10.78.0.1:29500/'
    succeeded && silent
    lines_with 4 'train-ok [0-3] 4$'
}

@test "accelerate: the recipe gives the same result as without comm-tune" {
    use_torch
    same_as_stock accelerate
    says '^result: 2 ranks'
}

@test "accelerate: the address of the wrong node stops the job" {
    use_torch
    TORCH_CPP_LOG_LEVEL=INFO TORCH_DISTRIBUTED_DEBUG=DETAIL stock_fails accelerate 'No socket on .n2, 29500. is listening' 's/head -n1/tail -n1/'
    run_changed_recipe accelerate 's/head -n1/tail -n1/'
    stopped master-unreachable
    says '--main_process_ip=n2 .* of n1' && says 'try: --main_process_ip=10\.7[78]\.0\.1 '
}

@test "accelerate: one configuration file with machine_rank 0 for all nodes stops the job" {
    use_torch
    printf '%s\n' 'compute_environment: LOCAL_MACHINE' 'distributed_type: MULTI_GPU' 'machine_rank: 0' 'num_machines: 2' \
        'num_processes: 2' 'main_process_ip: n1' 'main_process_port: 29500' >shared.yaml
    launch=(accelerate launch --config_file shared.yaml --rdzv_conf=timeout=5 train_accelerate.py)
    run slurm srun -N2 "${launch[@]}"
    failed && says '[Tt]imed out' && never_says result:
    run tuned on -N2 -- "${launch[@]}"
    stopped node-rank
    says 'machine_rank=0 .from shared.yaml.' && says 'try: --machine_rank=.SLURM_NODEID'
}

@test "Lightning: the recipe gives the same result as without comm-tune" {
    use_torch
    same_as_stock Lightning
    says '^result: 2 ranks'
}

@test "Lightning: a first node whose name does not resolve is repaired" {
    use_torch
    sed -i 's/^NodeName=n\[1-2\]/& NodeAddr=10.77.0.[1-2]/' "$RIG/slurm.conf"
    host_entry n2 n1 10.99.0.1
    stock_fails Lightning 'Network is unreachable'
    run_recipe Lightning
    succeeded && silent
    says '^result: 2 ranks'
}

submit() { # SED-SCRIPT
    recipe submitit | sed "$1" >submit.py
    rm -rf logs
    run slurm python3 submit.py
    output+=$'\n'$(cat logs/*.err)
}

@test "submitit: the recipe gives the same result as without comm-tune, also with torch" {
    use_torch
    for change in 's/, additional_parameters=.*}//' '' 's/"on"/"torch"/'; do
        submit "$change"
        succeeded && silent
        says '^result: 2 ranks, sum 3$'
    done
}

@test "submitit: a host name that resolves to loopback is repaired" {
    use_torch
    fault_own_name_is_loopback
    submit 's/, additional_parameters=.*}//'
    failed && says 'connectFullMesh failed'
    submit 's/"on"/"torch"/'
    succeeded && silent
    says '^result: 2 ranks, sum 3$'
}

@test "JAX: the recipe gives the same result as without comm-tune" {
    use_environment jax python=3.12 jax jaxlib
    same_as_stock JAX
    says '^result: 2 ranks, sum 3$'
}

@test "JAX: a host name that resolves to loopback stops the job" {
    use_environment jax python=3.12 jax jaxlib
    fault_own_name_is_loopback
    stock_fails JAX '127\.0\.1\.1'
    run_changed_recipe JAX 's/=jax$//'
    stopped loopback-host-name
    says 'the host name n1 resolves to 127\.0\.1\.1'
}

@test "JAX: a firewall on the coordinator's default port is repaired" {
    use_environment jax python=3.12 jax jaxlib
    firewall n1 'iifname != lo tcp dport 61440-65535 counter drop'
    slurm sbatch --quiet --nodes=2 --output=stock.out --wrap='srun python3 sum_jax.py'
    was_dropped() { on n1 nft list ruleset | grep -q 'packets [1-9]'; }
    eventually was_dropped
    slurm scancel --user="$(id -un)"
    output=$(<stock.out) never_says result:
    run_changed_recipe JAX 's/=jax$//'
    succeeded && silent
    says '^result: 2 ranks, sum 3$'
}

use_ray() {
    use_environment ray python=3.12 ray-core pytorch-cpu
    export RAY_TMPDIR=/dev/shm RAY_DISABLE_IMPORT_WARNING=1 RAY_DEFAULT_OBJECT_STORE_MAX_MEMORY_BYTES=100000000
    export RAY_worker_niceness=0 # else they get next to no CPU time on a busy machine
    # The rig's nodes share their process list, where the driver could take n2's raylet for its own.
    sed -i 's/ray.init(sys.argv\[1\]/&, _node_ip_address="10.77.0.1"/' sum_ray.py
    # Real nodes do not share Ray's folder of sockets either.
    on n1 mount -t tmpfs ray /dev/shm
    on n2 mount -t tmpfs ray /dev/shm
}

@test "Ray: the recipe gives the same result as without comm-tune" {
    use_ray
    same_as_stock Ray
    says '^result: 2 nodes, sum 5$'
}

@test "Ray: with scope=job, Gloo between its tasks leaves a slow management network" {
    use_ray
    fault_slow_management
    cat >all_reduce.py <<'END'
    import os, torch, torch.distributed as dist
    dist.init_process_group("gloo", f"file://{os.environ['HOME']}/{os.environ['SLURM_JOB_ID']}", rank=number - 1, world_size=2)
    dist.all_reduce(torch.ones(4 << 20))
    dist.barrier()
END
    sed -i '/^def square/r all_reduce.py' sum_ray.py
    run_stock_recipe Ray
    succeeded && says '^result: 2 nodes, sum 5$'
    (($(sent_bytes mgmt0) > 16 << 20 && $(sent_bytes data0) < 1 << 20))
    local before
    before=$(sent_bytes mgmt0)
    run_recipe Ray
    succeeded && says '^result: 2 nodes, sum 5$'
    (($(sent_bytes mgmt0) - before < 16 << 20 && $(sent_bytes data0) > 16 << 20))
}
