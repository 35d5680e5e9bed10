#include "tests/unit/fixture.h"

#include "core/bind/place.h"
#include "core/bind/task.h"
#include "core/inventory/gpu/vendor.h"
#include "core/runtime/environment_list.h"

#include <stdlib.h>

static uint64_t seed;

static size_t roll(size_t limit)
{
    seed = seed * 6364136223846793005U + 1442695040888963407U;
    return (size_t)(seed >> 33) % limit;
}

static struct bitset cpus_of_numa(const struct topology *topology, size_t numa)
{
    struct bitset cpus = {0};

    for (size_t i = 0; i < topology->cpu_count; i++)
        if (topology->cpus[i].numa == numa)
            bitset_add(&cpus, topology->cpus[i].number);
    return cpus;
}

static struct device random_device(const struct topology *topology, enum device_kind kind, size_t numas)
{
    const size_t numa = roll(numas);

    return (struct device){.kind = kind,
                           .cpus = cpus_of_numa(topology, numa),
                           .depth = 2,
                           .bridges = {(uint16_t)numa, (uint16_t)(100 + 2 * numa + roll(2))}};
}

static void make_random(struct machine *machine)
{
    const size_t numas_a_package = 1 + roll(4), numas = numas_a_package * (1 + roll(3));
    const size_t cores_a_numa = 1 + roll(8), cores = numas * cores_a_numa, threads = 1 + roll(2) * (1 + roll(3));
    const bool partial = roll(2);
    struct topology *topology = &machine->topology;

    for (size_t i = 0; i < cores * threads; i++) {
        const size_t core = i / threads, number = core + i % threads * cores, numa = core / cores_a_numa;

        topology->cpus[topology->cpu_count++] =
            (struct cpu){(uint16_t)number, (uint16_t)core, (uint16_t)numa, (uint16_t)(numa / numas_a_package)};
        if (!partial || i == 0 || roll(3))
            bitset_add(&machine->cpus, number);
    }
    for (size_t count = roll(2) * roll(9); topology->gpu_count < count;)
        topology->gpus[topology->gpu_count++] = random_device(topology, DEVICE_GPU, numas);
    for (size_t count = roll(9); topology->nic_count < count;)
        topology->nics[topology->nic_count++] = random_device(topology, DEVICE_INFINIBAND, numas);
    show_all_gpus(topology, &machine->gpus);
}

static size_t spread(const size_t *counts, size_t count)
{
    size_t least = SIZE_MAX, most = 0;

    for (size_t i = 0; i < count; i++) {
        least = SMALLER(least, counts[i]);
        most = LARGER(most, counts[i]);
    }
    return count ? most - least : 0;
}

static void check_cpus(const struct place_request *request, const struct task_binding *bindings)
{
    const struct topology *topology = request->topology;
    size_t *loads = ARENA_NEW(&arena, size_t, topology->cpu_count), *owners = ARENA_NEW(&arena, size_t, MAX_CPUS);
    size_t count = 0, shared_cores = 0;
    struct bitset cores = {0};

    for (const struct cpu *cpu = topology->cpus; cpu < topology->cpus + topology->cpu_count; cpu++) {
        const bool allowed = bitset_has(&request->cpus, cpu->number);

        for (size_t task = 0; task < request->tasks; task++) {
            if (!bitset_has(&bindings[task].cpus, cpu->number))
                continue;
            assert_true(allowed);
            loads[count]++;
            shared_cores += owners[cpu->core] != 0 && owners[cpu->core] != task + 1;
            owners[cpu->core] = task + 1;
        }
        if (allowed) {
            assert_true(loads[count] > 0 || request->gpus->count > 0);
            bitset_add(&cores, cpu->core);
            count++;
        }
    }
    assert_in_range(spread(loads, count), 0, 1);
    assert_true(shared_cores == 0 || request->tasks > bitset_count(&cores));
}

static void check_devices(const struct place_request *request, const struct task_binding *bindings)
{
    const struct topology *topology = request->topology;
    size_t gpu_loads[MAX_GPUS] = {0};

    for (size_t task = 0; task < request->tasks; task++) {
        const struct task_binding *binding = &bindings[task];

        assert_true(bitset_count(&binding->cpus) > 0 && bitset_count(&binding->numas) > 0);
        assert_int_equal(binding->nic_count > 0, topology->nic_count > 0);
        for (size_t i = 0; i < binding->gpu_count; i++)
            gpu_loads[binding->gpus[i]]++;
        if (topology->gpu_count == 0)
            continue;
        assert_int_equal(binding->gpus[0], task % topology->gpu_count);
        for (size_t i = 0; i < topology->nic_count; i++)
            assert_true(shared_bridges(&topology->gpus[binding->gpus[0]], &topology->nics[i]) <=
                        shared_bridges(&topology->gpus[binding->gpus[0]], &topology->nics[binding->nics[0]]));
    }
    assert_in_range(spread(gpu_loads, topology->gpu_count), 0, 1);
}

TEST(any_plan_is_inside_apart_balanced_and_repeatable)
{
    for (uint64_t round = 1; round <= 1500; round++) {
        struct machine *machine = ARENA_NEW(&arena, struct machine, 1);

        seed = round;
        make_random(machine);
        const struct place_request request = {&machine->topology, machine->cpus, &machine->gpus,
                                              1 + roll(roll(2) ? 9 : 150), roll(2) * roll(6)};
        struct task_binding *bindings = place(&request), *again = place(&request);
        assert_non_null(bindings);
        assert_memory_equal(bindings, again, request.tasks * sizeof *bindings);
        check_cpus(&request, bindings);
        check_devices(&request, bindings);
        free(bindings);
        free(again);
        arena_free(&arena);
    }
}

static struct machine *machine_of(const char *text)
{
    struct machine *machine = ARENA_NEW(&arena, struct machine, 1);
    struct error error;

    prepare_discovery(&process_environment);
    if (!machine_from_bytes(text, strlen(text), machine, &error))
        fail_msg("%s", error.text);
    return machine;
}

/* "CPUS/NIC" for each task. */
static const char *bindings_of(const struct machine *machine, size_t tasks, size_t cpus_per_task)
{
    struct task_binding *bindings =
        place(&(struct place_request){&machine->topology, machine->cpus, &machine->gpus, tasks, cpus_per_task});
    const char *text = "";

    for (size_t task = 0; task < tasks; task++)
        text = arena_format(&arena, "%s%s%s/%s", text, task ? " " : "", bitset_format(&bindings[task].cpus).text,
                            bindings[task].nic_count ? machine->topology.nics[bindings[task].nics[0]].name : "");
    free(bindings);
    return text;
}

#define PCI(bus, type, inside) \
    "<object type='PCIDev' pci_busid='0000:" bus ":00.0' pci_type='" type "'>" inside "</object>"
#define OS(type, name) "<object type='OSDev' osdev_type='" type "' name='" name "'/>"
#define BRIDGE(inside) "<object type='Bridge'>" inside "</object>"
#define NUMA_1(number, cpus, inside)                                                                                  \
    "<object type='NUMANode' os_index='" number "' cpuset='" cpus "'><object type='Cache' cpuset='" cpus "'/>" inside \
    "</object>"

/* Version 1. The first socket has two NUMA nodes and both GPUs; the second has none. */
static const char *const lopsided =
    "<topology><object type='Machine' cpuset='0xfff'><object type='Socket' cpuset='0x0ff'>" NUMA_1(
        "0", "0x00f", BRIDGE(PCI("01", "0300 [1a03:2000]", "") PCI("02", "0200 [8086:1521]", OS("2", "eno1"))))
        NUMA_1(
            "1", "0x0f0",
            BRIDGE(PCI("11", "0300 [1002:66a1]", "") PCI("12", "0200 [17db:0501]", OS("2", "hsn0")))
                BRIDGE(PCI("21", "0380 [1002:7408]", "") PCI(
                    "22", "0200 [17db:0501]",
                    OS("2", "hsn1")))) "</object><object type='Socket' cpuset='0xf00'>" NUMA_1("8", "0xf00",
                                                                                               "") "</object></"
                                                                                                   "object></topology>";

TEST(spare_cores_of_the_gpus_socket_are_used_and_the_other_socket_only_on_request)
{
    const struct machine *machine = machine_of(lopsided);

    assert_int_equal(machine->topology.gpu_count, 2);
    assert_string_equal(bindings_of(machine, 2, 0), "0-1,4-5/hsn0 2-3,6-7/hsn1");
    assert_string_equal(bindings_of(machine, 2, 6), "0-1,4-5,8-9/hsn0 2-3,6-7,10-11/hsn1");
    assert_string_equal(bindings_of(machine, 1, 0), "0-11/hsn0");
}

TEST(an_nccl_topology_corrects_a_flat_one)
{
    struct machine *machine = machine_of("<topology version='2.0'><object type='Machine' cpuset='0xf'>" BRIDGE(
        PCI("01", "0302 [10de:20b0]", "") PCI("02", "0302 [10de:20b0]", "")
            PCI("03", "0200 [1d0f:efa1]", OS("3", "efa0"))
                PCI("04", "0200 [1d0f:efa1]", OS("3", "efa1"))) "</object></topology>");
    const char *stated = scratch_file(
        "nccl.xml",
        "<system><cpu numaid='0' affinity='3'><pci busid='ffff:ff:01.0'><pci busid='0000:02:00.0' class='0x030200'/>"
        "<pci busid='0000:03:00.0' class='0x020000'/></pci></cpu>"
        "<cpu numaid='1' affinity='00000000,0000000C'><pci busid='ffff:ff:02.0'><pci busid='0000:01:00.0' "
        "class='0x030200'/>"
        "<pci busid='0000:04:00.0' class='0x020000'/></pci></cpu></system>");
    struct error error;

    assert_string_equal(bindings_of(machine, 2, 0), "0-1/efa0 2-3/efa1");
    assert_true(machine_correct(machine, stated, &error));
    assert_string_equal(bindings_of(machine, 2, 0), "2-3/efa1 0-1/efa0");
}

static const char *visible(const struct gpu_vendor *vendor, uint64_t openable, const char *variables)
{
    struct topology *topology = ARENA_NEW(&arena, struct topology, 1);
    char *block = arena_copy(&arena, variables);
    struct visible_gpus gpus;
    const char *text = "";

    topology->gpu_variables = vendor->variables;
    for (; topology->gpu_count < 4; topology->gpu_count++) {
        string_append(topology->gpus[topology->gpu_count].name, MAX_GPU_ID, "GPU-a%zuff", topology->gpu_count);
    }
    topology->aliases[topology->alias_count++] = (struct gpu_alias){"MIG-77", 3};
    for (char *blank = block; (blank = strchr(blank, ' '));)
        *blank++ = '\0';
    const struct environment job = environment_from_block(&arena, block, strlen(variables));
    find_visible_gpus(topology, openable, &job, &gpus);
    for (size_t i = 0; i < gpus.count; i++)
        text = arena_format(&arena, "%s%u", text, gpus.gpus[i]);
    return text;
}

TEST(visible_gpus_follow_the_runtimes_rules)
{
    assert_string_equal(visible(&gpu_nvidia, 0xf, ""), "0123");
    assert_string_equal(visible(&gpu_nvidia, 0xf, "SLURM_JOB_ID=1"), "");
    assert_string_equal(visible(&gpu_nvidia, 0xf, "CUDA_VISIBLE_DEVICES="), "");
    assert_string_equal(visible(&gpu_nvidia, 0xf, "CUDA_VISIBLE_DEVICES=2,0,-1,3"), "20");
    assert_string_equal(visible(&gpu_nvidia, 0xf, "CUDA_VISIBLE_DEVICES=MIG-77,GPU-a1,GPU-a"), "31");
    assert_string_equal(visible(&gpu_nvidia, 0xa, "CUDA_VISIBLE_DEVICES=1,0"), "31");
    assert_string_equal(visible(&gpu_nvidia, 0xf, "CUDA_VISIBLE_DEVICES=0,1 SLURM_STEP_GPUS=1,2"), "12");
    assert_string_equal(visible(&gpu_nvidia, 0xf, "CUDA_VISIBLE_DEVICES=1 SLURM_STEP_GPUS=1,2"), "1");
    assert_string_equal(visible(&gpu_amd, 0xf, "ROCR_VISIBLE_DEVICES=2,3 CUDA_VISIBLE_DEVICES=2,3"), "23");
    assert_string_equal(visible(&gpu_amd, 0xf, "ROCR_VISIBLE_DEVICES=2,3 CUDA_VISIBLE_DEVICES=1,0"), "32");
    assert_string_equal(visible(&gpu_nvidia, 0xf, "CUDA_VISIBLE_DEVICES=MIG-88,MIG-77"), "03");
    assert_string_equal(visible(&gpu_amd, 0xf, "ROCR_VISIBLE_DEVICES=2,3 HIP_VISIBLE_DEVICES=1"), "3");
}

TEST(nvidias_driver_adds_a_hidden_gpu_and_takes_priority_over_integrated_graphics)
{
    struct machine *machine = machine_of(lopsided);
    const struct environment job = environment_from_block(&arena, "", 0);

    assert_string_equal(machine->gpus.variable, "ROCR_VISIBLE_DEVICES");
    scratch_file("proc/driver/nvidia/gpus/0000:41:00.0/information", "Model: \t H100\nGPU UUID: \t GPU-41ab\nBus: 1\n");
    identify_gpus(scratch_folder(), &job, &machine->topology);
    assert_int_equal(machine->topology.gpu_count, 1);
    assert_string_equal(machine->topology.gpus[0].name, "GPU-41ab");
    assert_string_equal(machine->topology.gpu_variables.visible, "CUDA_VISIBLE_DEVICES");
}

/* Two functions in DPX mode, which the driver took in reverse order. The cgroup allows only one partition. */
static struct topology *amd_under_cgroup(unsigned allowed_minor)
{
    struct topology *topology = &machine_of(lopsided)->topology;
    const struct environment job = environment_from_block(&arena, "", 0);

    scratch_file("sys/bus/pci/devices/0000:21:00.0/drm/renderD128/dev", "");
    scratch_file("sys/bus/pci/devices/0000:11:00.0/drm/renderD136/dev", "");
    scratch_file("sys/class/kfd/kfd/topology/nodes/0/properties", "cpu_cores_count 12\nsimd_count 0\n");
    for (int node = 1; node <= 4; node++)
        scratch_file(arena_format(&arena, "sys/class/kfd/kfd/topology/nodes/%d/properties", node),
                     node == 2
                         ? arena_format(&arena, "simd_count 8\nlocation_id 8449\ndrm_render_minor %u\n", allowed_minor)
                         : "");
    identify_gpus(scratch_folder(), &job, topology);
    assert_int_equal(topology->gpu_count, 4);
    assert_string_equal(topology->gpus[1].pci, "0000:21:00.0");
    return topology;
}

TEST(kfd_nodes_that_a_cgroup_denies_keep_their_index_and_are_located_where_the_order_fits)
{
    const struct topology *topology = amd_under_cgroup(129);

    assert_string_equal(topology->gpus[3].pci, "0000:11:00.0");
    assert_string_equal(topology->gpus[3].file, "/dev/dri/renderD137");
    assert_string_equal(amd_under_cgroup(130)->gpus[3].file, "");
}

/* The value of `name` in the second of two tasks on a node with two AMD GPUs, under gpus=own. */
static const char *with_own_gpus(const char *variable, const char *name)
{
    const struct environment job = environment_from_block(&arena, "", 0);
    const struct machine *machine = machine_of(lopsided);
    struct node_plan *plan = ARENA_NEW(&arena, struct node_plan, 1);

    plan->binding_plan = (struct binding_plan){.places = true, .own_gpus = true};
    plan->topology = machine->topology;
    plan->step_gpus = machine->gpus;
    environment_set(&job, variable, "0,1");
    environment_set(&job, "GPU_DEVICE_ORDINAL", "0,1");
    bind_task(plan, &(struct task){.rank = 1, .local_rank = 1, .local_size = 2},
              &(struct undo_log){.environment = &job});
    return environment_get(&job, name);
}

TEST(own_gpus_keep_a_vendors_variables_consistent)
{
    assert_string_equal(with_own_gpus("ROCR_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"), "1");
    assert_string_equal(with_own_gpus("ROCR_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"), "0");
    assert_string_equal(with_own_gpus("HIP_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"), "1");
    assert_null(with_own_gpus("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"));
}

RUN(CASE(kfd_nodes_that_a_cgroup_denies_keep_their_index_and_are_located_where_the_order_fits),
    CASE(nvidias_driver_adds_a_hidden_gpu_and_takes_priority_over_integrated_graphics),
    CASE(own_gpus_keep_a_vendors_variables_consistent), CASE(any_plan_is_inside_apart_balanced_and_repeatable),
    CASE(spare_cores_of_the_gpus_socket_are_used_and_the_other_socket_only_on_request),
    CASE(an_nccl_topology_corrects_a_flat_one), CASE(visible_gpus_follow_the_runtimes_rules))
