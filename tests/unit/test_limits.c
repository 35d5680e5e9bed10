/* The limits of docs/reference.md: each is accepted, and one more is refused. `make bench` times the largest inputs. */
#include "tests/unit/fixture.h"

#include "core/bind/place.h"
#include "core/bind/undo_log.h"
#include "core/config/policy.h"
#include "core/model/node/node_plan.h"
#include "core/rpc/channel.h"
#include "core/rpc/inventory_record.h"
#include "core/runtime/environment_list.h"
#include "core/slurm/conf.h"

#include <stdio.h>
#include <stdlib.h>

static struct error error;
static struct machine machine;

/* `item`, `count` times. A '#' in it stands for a running number. */
static const char *repeat(const char *item, size_t count)
{
    const char *mark = strchrnul(item, '#');
    char *text = arena_alloc(&arena, count * (strlen(item) + (*mark ? 20 : 0)) + 1, 1), *end = text;

    for (size_t i = 0; i < count; i++)
        end = *mark ? end + sprintf(end, "%.*s%zu%s", (int)(mark - item), item, i, mark + 1) : stpcpy(end, item);
    return text;
}

/* The text around `count` items, with the last one's comma cut off. */
static const char *around(const char *before, const char *item, size_t count, const char *after)
{
    const char *items = repeat(item, count);
    const int length = (int)strlen(items);

    return arena_format(&arena, "%s%.*s%s", before, length - (items[length - 1] == ','), items, after);
}

static const struct environment *job_with(const char *variable)
{
    static struct environment job;

    job = environment_from_block(&arena, variable, strlen(variable));
    return &job;
}

static bool options(const char *text)
{
    return options_parse(&(struct options){0}, text, &error);
}

static bool nodes(const char *text)
{
    return hostlist_expand(&arena, text, &(struct strings){0}, &error);
}

static bool site(const char *text)
{
    struct policy policy = {0};

    policy_load(&policy, scratch_file("comm-tune.conf", text));
    policy_free(&policy);
    error = policy.cause;
    return !policy.broken;
}

static bool inventory(const char *text)
{
    json_t *json = must_have(json_loads(text, 0, NULL));
    const bool read = inventory_from_json(&arena, json, &(struct inventory){0}, &error);

    json_decref(json);
    return read;
}

static bool mca_file(const char *text)
{
    const char *variable = arena_format(&arena, "OMPI_MCA_mca_base_param_files=%s", scratch_file("mca.conf", text));

    return inventory_read_settings(&arena, &(struct inventory){0}, job_with(variable), &error);
}

static bool topology(const char *text)
{
    return machine_from_path(scratch_file("topology", text), &machine, &error);
}

#define NCCL_XML "<system><cpu affinity='1'>"
#define NCCL_XML_END "</cpu></system>"
#define SNAPSHOT "{\"format\":\"comm-tune snapshot\",\"version\":1,\"allowed_cpus\":\"0\","
#define SNAPSHOT_GPU \
    "\"topology\":{\"cpus\":[{}],\"gpus\":[{\"kind\":\"amd\",\"pci\":\"0:0:0.0\",\"name\":\"\",\"cpus\":\"0"

static const struct limit {
    bool (*accepts)(const char *text);
    const char *before, *item;
    size_t most;
    const char *after, *refusal;
} limits[] = {
    {options, "on", " ", 4096 - 2, "", "limit of 4096 characters"},
    {options, "", "net=e#,", 16, "", "at most 16 networks"},
    {options, "", "profile=p#,", 8, "", "at most 8 profiles"},
    {options, "profile=", "a", 511, "", "1 to 511 characters"},
    {options, "report=", "a", 1023, "", "1 to 1023 characters"},
    {nodes, "", "n#,", 65536, "", "at most 65536 nodes"},
    {nodes, "n[9-10]", "a", 255 - 3, "", "at most 255 characters"},
    {nodes, "n[1-", "0", 9 - 1, "2]", "is not a list"},
    {nodes, "n", "[1]", 4, "", "is not a list"},
    {site, "", "\n", 1 << 20, "", "limit of 1024 KiB"},
    {site, "", "log=no\n", 4096, "", "limit of 4096 values"},
    {site, "[profile a]\nA=", "a", 1024, "", "limit of 1024 characters"},
    {site, "never=", "e#,", 16, "", "at most 16 networks"},
    {site, "profile=a\n[profile a]\n", "A#=1\n", 48, "", "at most 48 variables"},
    {inventory, "{\"interfaces\":[", "{},", 4096, "]}", "limit of 4096"},
    {inventory, "{\"interfaces\":[{}],\"endpoints\":[", "{\"address\":\"::1\"},", 4096, "]}", "limit of 4096"},
    {inventory, "{\"settings\":[", "{},", 1024 + 48, "]}", "limit of 1072"},
    {inventory, "{\"rdma\":{\"ports\":[", "{},", 256, "]}}", "limit of 256"},
    {inventory, "{\"rdma\":{\"ports\":[{\"gids\":[", "{},", 256, "]}]}}", "limit of 256"},
    {mca_file, "btl=", "a", 4096, "", "limit of 4096 characters"},
    {mca_file, "", "\n", 1 << 20, "", "limit of 1024 KiB"},
    {topology, NCCL_XML NCCL_XML_END, " ", (16 << 20) - (sizeof NCCL_XML NCCL_XML_END - 1), "", "limit of 16384 KiB"},
    {topology, NCCL_XML, "<a/>", 200000 - 2, NCCL_XML_END, "limit of 200000 elements"},
    {topology, "<system><cpu affinity='", "f", 4096 / 4, "'>" NCCL_XML_END, "at most 4096 CPUs"},
    {topology, NCCL_XML, "<pci busid='#:0:0.0' class='0x030200'/>", 64, NCCL_XML_END, "limit of 64 GPUs"},
    {topology, NCCL_XML, "<pci busid='#:0:0.0' class='0x020700'/>", 128, NCCL_XML_END, "limit of 128 fabric NICs"},
    {topology, SNAPSHOT "\"topology\":{\"cpus\":[", "{\"number\":#},", 4096, "]}}", "limit of 4096 CPUs"},
    {topology, SNAPSHOT SNAPSHOT_GPU "\",\"bridges\":[", "#,", 16, "]}]}}", "limit of 16 bridges"},
    {topology, SNAPSHOT SNAPSHOT_GPU "\"}]},\"visible_gpus\":[", "0,", 64, "]}", "limit of 64 GPUs"},
};

TEST(each_limit_is_accepted_and_one_more_is_refused)
{
    for (const struct limit *limit = limits; limit < limits + COUNT_OF(limits); limit++) {
        const char *past = around(limit->before, limit->item, limit->most + 1, limit->after);

        if (!limit->accepts(around(limit->before, limit->item, limit->most, limit->after)))
            fail_msg("%zu times '%s' is refused: %s", limit->most, limit->item, error.text);
        error.text[0] = '\0';
        assert_false(limit->accepts(past));
        assert_contains(error.text, limit->refusal);
        free_arena(NULL);
    }
}

static bool nested(size_t levels)
{
    return topology(
        arena_format(&arena, NCCL_XML "%s%s" NCCL_XML_END, repeat("<a>", levels - 2), repeat("</a>", levels - 2)));
}

TEST(a_topology_has_64_levels_and_cpu_numbers_below_4096)
{
    assert_true(nested(64));
    assert_false(nested(65));
    assert_contains(error.text, "limit of 64 levels");
    assert_true(topology(SNAPSHOT "\"topology\":{\"cpus\":[{},{\"number\":4095}]}}"));
    assert_false(topology(SNAPSHOT "\"topology\":{\"cpus\":[{\"number\":4096}]}}"));
    assert_contains(error.text, "limit of 4096 CPUs");
}

static bool has_bridges(size_t count)
{
    return topology(arena_format(&arena, NCCL_XML "%s<pci busid='1:0:0.0' class='0x030200'/>%s" NCCL_XML_END,
                                 repeat("<pci>", count - 1), repeat("</pci>", count - 1)));
}

TEST(a_device_has_16_bridges)
{
    assert_true(has_bridges(16));
    assert_false(has_bridges(17));
    assert_contains(error.text, "limit of 16 bridges");
}

TEST(the_settings_always_fit_in_a_message)
{
    const char *line = arena_format(&arena, "btl_#=%s\n", repeat("\1", MAX_SETTING_LENGTH));

    assert_true(mca_file(repeat(line, 200)));
    assert_false(mca_file(repeat(line, 255)));
    assert_contains(error.text, "settings are larger than the limit of 1024 KiB");
}

TEST(too_many_variables_leave_only_those_of_torch)
{
    struct step *step = new_step(2, "torch");

    add_address(step, EVERY, "mgmt0", "10.0.0.#/24", 10000);
    for (int i = 0; i < 60; i++) {
        add_address(step, EVERY, arena_format(&arena, "fast%d", i), arena_format(&arena, "10.1.%d.#/24", i), 100000);
    }
    const struct plan plan = plan_for(step);

    assert_contains(finding_names(&plan, SEVERITY_WARNING), "limit-exceeded");
    assert_string_equal(planned(&plan, 1, "OMPI_MCA_btl_tcp_bandwidth"), "unset");
    assert_string_not_equal(planned(&plan, 1, "MASTER_ADDR"), "unset");
    assert_true(plan.variables[1].count <= MAX_ASSIGNMENTS);
}

TEST(the_old_values_of_the_largest_plan_are_restored)
{
    struct undo_log *undo_log = ARENA_NEW(&arena, struct undo_log, 1);
    const char *old = repeat("a", NODE_PLAN_STRINGS);

    undo_log->environment = job_with(arena_format(&arena, "A=%s", old));
    undo_log_set(undo_log, "A", "new");
    undo_log_close(undo_log);
    undo_log_restore(undo_log->environment);
    assert_string_equal(environment_get(undo_log->environment, "A"), old);
}

TEST(a_slurm_conf_past_its_limits_counts_as_missing)
{
    for (int depth = 0; depth <= 9; depth++) {
        const char *text = depth ? arena_format(&arena, "include %d.conf\n", depth - 1) : "MpiDefault=pmix";

        setenv("SLURM_CONF", scratch_file(arena_format(&arena, "%d.conf", depth), text), 1);
        assert_int_equal(slurm_conf_get("slurm.conf", "MpiDefault").has_file, depth <= 8);
    }
}

/* This host's own files may hold some settings too. */
TEST(a_job_has_1024_settings_and_its_profiles_come_on_top)
{
    struct inventory own = {0};

    inventory_read_settings(&arena, &own, job_with("OMPI_MCA_mca_base_param_files=/dev/null"), &error);
    assert_true(mca_file(repeat("btl_#=1\n", 1024 - own.setting_count)));
    assert_false(mca_file(repeat("btl_#=1\n", 1025 - own.setting_count)));
    assert_contains(error.text, "more than 1024 settings");
    while (own.setting_count < 1024)
        *ARENA_PUSH(&arena, own.settings, own.setting_count) = (struct setting){"NCCL_DEBUG", "INFO"};
    inventory_read_profile(&arena, &own, repeat("A#=1\n", 48));
    assert_string_equal(inventory_value(&own, "A0"), "1");
}

static bool passes_channel(size_t size, uint64_t earlier)
{
    struct channel sender = {.state = CHANNEL_OPEN, .sent = earlier},
                   receiver = {.accepted = true, .received = earlier};

    channel_queue(&sender, arena_format(&arena, "%*s", (int)size, "{}"));
    receiver.in = sender.out;
    json_t *message = channel_receive(&receiver);
    json_decref(message);
    channel_close(&receiver);
    return receiver.cause == 0;
}

TEST(a_message_has_8_mib_and_the_first_4_kib)
{
    assert_true(passes_channel(8 << 20, 1) && passes_channel(4096, 0));
    assert_false(passes_channel((8 << 20) + 1, 1) || passes_channel(4097, 0));
}

TEST(a_node_has_4096_tasks)
{
    assert_true(topology(around("<system><cpu affinity='", "f", 4096 / 4, "'>" NCCL_XML_END)));
    struct place_request request = {&machine.topology, machine.cpus, &machine.gpus, 4096};
    struct task_binding *bindings = place(&request);

    assert_non_null(bindings);
    free(bindings);
    request.tasks++;
    assert_null(place(&request));
}

TEST(a_nodes_plan_has_96_variables_in_48_kib)
{
    struct node_plan *plans = ARENA_NEW(&arena, struct node_plan, 3);

    for (size_t i = 0; i <= 96; i++)
        assert_int_equal(node_plan_assign(&plans[0], "A", "1", NULL, NULL), i < 96);
    assert_true(node_plan_assign(&plans[1], "A", repeat("a", 48 * 1024 - 4), NULL, NULL));
    assert_false(node_plan_assign(&plans[2], "A", repeat("a", 48 * 1024 - 3), NULL, NULL));
}

TEST(the_longest_list_of_cpus_is_not_cut)
{
    struct undo_log *undo_log = ARENA_NEW(&arena, struct undo_log, 1);
    struct bitset pairs = {0}, again;

    for (size_t cpu = 0; cpu < MAX_CPUS; cpu++)
        if (cpu % 3 != 2)
            bitset_add(&pairs, cpu);
    undo_log->environment = job_with("");
    undo_log_offer(undo_log, "LIST", "%s", bitset_format(&pairs).text);
    assert_true(bitset_parse_list(environment_get(undo_log->environment, "LIST"), &again));
    assert_memory_equal(&pairs, &again, sizeof pairs);
    assert_false(bitset_parse_list(around("", "0", 40, "7"), &again));
}

TEST(a_trait_that_a_profile_cut_short_still_matches)
{
    struct step *step = new_step(1, "on");
    const char *model = step->nodes[0].resources.host.cpu_model = repeat("a", MAX_TRAIT_LENGTH);

    assert_true(profile_take(&step->profile, &(struct entry){SECTION_MEASURED, "a", "cpu", model}, &error));
    const struct plan plan = plan_for(step);
    assert_null(strstr(finding_names(&plan, SEVERITY_INFO), finding_name(FINDING_PROFILE_MISMATCH)));
}

TEST(the_largest_settings_file_is_read)
{
    assert_true(mca_file(repeat("\n", 1 << 20)));
}

TEST(the_largest_site_file_is_read)
{
    const char *name = repeat("a", 200);
    const char *uses = repeat(arena_format(&arena, "profile=%s\n", name), 2048);

    assert_true(
        site(arena_format(&arena, "%s[profile %s]\nA=1\n[profile b%s]\n%s", uses, name, name, repeat("A=1\n", 2047))));
    assert_false(site(around("[severity]\n", "a", 1000000, "=error")));
}

TEST(the_largest_snapshot_is_read)
{
    assert_true(topology(around(SNAPSHOT SNAPSHOT_GPU ",", "0-4095,", 1000000, "\"}]}}")));
}

/* No address of one node is like any of the other's, so each is compared with all. */
TEST(the_largest_nodes_are_planned)
{
    struct step *step = new_step(2, "on");

    for (size_t i = 1; i < 2 * MAX_ENDPOINTS - 1; i++)
        add_address(step, i % 2, arena_format(&arena, "e%zu", i),
                    arena_format(&arena, "10.%zu.%zu.1/24", i / 256, i % 256), 0);
    assert_true(plan_for(step).outcome != OUTCOME_UNKNOWN);

    const struct targets targets = find_targets(&arena, step);
    assert_int_equal(targets_peer_info(&arena, step, &targets, 0).address_count, 64);
}

TEST(a_file_that_includes_itself_is_read_once)
{
    setenv("SLURM_CONF", scratch_file("slurm.conf", around("", "include slurm.conf\n", 40, "MpiDefault=pmix")), 1);
    assert_true(streq(slurm_conf_get("slurm.conf", "MpiDefault").text, "pmix"));
}

TEST(an_include_line_may_have_a_tab_and_the_clusters_name)
{
    scratch_file("north.conf", "MpiDefault=pmi2\n");
    setenv("SLURM_CONF", scratch_file("slurm.conf", "ClusterName=North\r\nInclude\t%c.conf\r\n"), 1);
    assert_true(streq(slurm_conf_get("slurm.conf", "MpiDefault").text, "pmi2"));
}

RUN(CASE(an_include_line_may_have_a_tab_and_the_clusters_name), CASE(a_device_has_16_bridges),
    CASE(the_settings_always_fit_in_a_message), CASE(too_many_variables_leave_only_those_of_torch),
    CASE(the_old_values_of_the_largest_plan_are_restored), CASE(a_slurm_conf_past_its_limits_counts_as_missing),
    CASE(each_limit_is_accepted_and_one_more_is_refused), CASE(a_topology_has_64_levels_and_cpu_numbers_below_4096),
    CASE(a_job_has_1024_settings_and_its_profiles_come_on_top), CASE(a_message_has_8_mib_and_the_first_4_kib),
    CASE(a_node_has_4096_tasks), CASE(a_nodes_plan_has_96_variables_in_48_kib),
    CASE(the_longest_list_of_cpus_is_not_cut), CASE(a_trait_that_a_profile_cut_short_still_matches),
    CASE(the_largest_settings_file_is_read), CASE(the_largest_site_file_is_read), CASE(the_largest_snapshot_is_read),
    CASE(the_largest_nodes_are_planned), CASE(a_file_that_includes_itself_is_read_once))
