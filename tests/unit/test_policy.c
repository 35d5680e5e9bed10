#include "tests/unit/fixture.h"

#include "core/config/policy.h"
#include "core/runtime/text.h"

#include <stdlib.h>

static struct policy policy;
static struct job_config job_config;

static const char *load(const char *text, const char *argument)
{
    policy_free(&policy);
    policy = (struct policy){0};
    if (argument)
        policy_add_argument(&policy, argument, (struct place_in_file){"plugstack.conf"});
    policy_load(&policy, scratch_file("site.conf", text));
    return policy.broken ? policy.cause.text : "";
}

static const struct options *resolve(const char *partition, const char *words)
{
    struct error error;

    assert_true(policy_job_config(&policy, partition, &(const struct layer){"test", words}, words != NULL, &job_config,
                                  &error));
    return &job_config.options;
}

TEST(a_file_reads_the_same_however_it_was_saved)
{
    static const char *const forms[] = {
        "default=repair\nnever=eth0,10.0.0.0/8\n[partition gpu]\nprofile=roce\n[profile roce]\nOMPI_MCA_btl=a;b\n",
        "\xef\xbb\xbf"
        "default=repair\r\nnever=eth0,10.0.0.0/8\r\n[partition gpu]\r\nprofile=roce\r\n[profile "
        "roce]\r\nOMPI_MCA_btl=a;b",
        "\t DEFAULT\t=  Repair  # why\n\nNever = ETH0 , 10.0.0.0/8 ; it's slow\n[ Partition  GPU ] # x\nProfile=RoCE\n"
        "[PROFILE roce]\nompi_mca_BTL = a;b#c\n",
        "default = \"repair\"\rnever = 'eth0', \"10.0.0.0/8\"\r[partition \"gpu\"]\r'profile' = "
        "'roce'\r[profile.roce]\r"
        "export OMPI_MCA_btl=\"a;b\"\r",
    };

    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        assert_string_equal(load(forms[i], NULL), "");
        assert_int_equal(resolve("gpu", NULL)->mode, MODE_REPAIR);
        assert_int_equal(job_config.options.forbidden.count, 2);
        assert_true(net_list_has_name(&job_config.options.forbidden, "eth0"));
        assert_string_equal(job_config.profile.variables, "OMPI_MCA_btl=a;b\n");
    }
}

TEST(an_error_names_the_file_the_line_and_the_nearest_name)
{
    assert_contains(load("\r\n\r\ndefualt = on", NULL),
                    "site.conf:3: 'defualt' is not a known key; the nearest is 'default'");
    assert_contains(load("default = observ", NULL),
                    "site.conf:1: 'observ' is not a known value of default; the nearest is 'observe'");
    assert_contains(load("[partiton a]", NULL), "the nearest is 'partition'");
    assert_contains(load("[severity]\nmemlok = error", NULL),
                    "site.conf:2: 'memlok' is not a known finding; the nearest is 'memlock'");
    assert_contains(load("[partition a]\ntimeout = 1e3", NULL), "site.conf:2: timeout takes seconds");
    assert_contains(load("[partition a]\nenabled = no", NULL), "whole site");
    assert_contains(load("profile = roc\n[profile roce]\nA=1", NULL),
                    "site.conf:1: 'roc' is not a profile of the site; the nearest is 'roce'");
    assert_contains(load("never = 10.0.0.0/33", NULL), "never takes an interface");
    assert_contains(load("default = 'on", NULL), "a quote is not closed");
    assert_contains(load("[profile a]\nSLURM_NTASKS = 1", NULL), "cannot set SLURM_NTASKS");
    assert_contains(load("", "partition.default=on"), "plugstack.conf: the form is partition.NAME.KEY=VALUE");
}

TEST(each_limit_is_refused)
{
    struct text many = text_new(&arena);

    for (int i = 0; i <= MAX_ENTRIES; i++)
        text_add(&many, "log=no\n");
    assert_contains(load(many.string, NULL), "limit of 4096 values");
    assert_contains(load(arena_format(&arena, "never=%*d", MAX_POLICY_FILE, 1), NULL), "limit of 1024 KiB");
    assert_contains(load(arena_format(&arena, "never=%0*d", MAX_ENTRY_VALUE + 1, 1), NULL), "limit of 1024 characters");
}

TEST(a_partition_beats_the_site_an_argument_the_file_and_the_job_both)
{
    load("default=observe\ntimeout=7\n[partition a.b]\ndefault=strict\n[partition c]\ndefault=on",
         "partition.c.default=off");
    assert_int_equal(resolve("other", NULL)->mode, MODE_OBSERVE);
    assert_true(job_config.options.site_enabled && job_config.options.bind_none);
    assert_int_equal(resolve("c", NULL)->mode, MODE_OFF);
    assert_int_equal(resolve("other", "verbose")->mode, MODE_ON);
    assert_false(job_config.options.site_enabled || job_config.options.bind_none);
    assert_int_equal(resolve("a.b", "verbose")->mode, MODE_STRICT);
    assert_int_equal(job_config.options.timeout_ms, 7000);
    assert_int_equal(resolve("a.b", "repair,timeout=1")->mode, MODE_REPAIR);
    assert_int_equal(job_config.options.timeout_ms, 1000);
}

static struct step *step_with_two_rails(const char *site, const char *words)
{
    struct step *step = new_step(2, "on");

    load(site, NULL);
    step->options = *resolve(NULL, words);
    add_address(step, EVERY, "eth0", "10.0.0.#/24", 1000);
    for (struct node *node = step->nodes; node < step->nodes + step->node_count; node++) {
        node->inventory.own_name = node->inventory.endpoints[1].address;
        for (int i = 0; i < 2; i++)
            *ARENA_PUSH(&arena, node->inventory.rdma.ports, node->inventory.rdma.port_count) =
                (struct rdma_port){i ? "mlx5_1" : "mlx5_0", 1, "ACTIVE", LINK_INFINIBAND, 400000, 4096};
    }
    return step;
}

TEST(a_healthy_rdma_job_that_did_not_ask_gets_no_variable)
{
    const struct plan plan = plan_for(step_with_two_rails("default=repair", NULL));

    assert_int_equal(plan.variables[0].count, 0);
    assert_false(plan.binding_plan.places);
}

TEST(the_site_rules_a_rail_in_or_out)
{
    static const char *const sites[] = {"default=repair\nnever=mlx5_0", "default=repair\nprefer=mlx5_1:1"};

    for (size_t i = 0; i < COUNT_OF(sites); i++) {
        const struct plan plan = plan_for(step_with_two_rails(sites[i], NULL));

        assert_string_equal(planned(&plan, 1, "NCCL_IB_HCA"), "=mlx5_1:1");
        assert_string_equal(planned(&plan, 1, "UCX_NET_DEVICES"), "eth0,mlx5_1:1");
        assert_string_equal(finding_names(&plan, SEVERITY_NOTE), "");
    }
    struct step *step = step_with_two_rails(sites[0], "on");
    add_setting(step, EVERY, "NCCL_IB_HCA", "=mlx5_0:1", NULL);
    const struct plan plan = plan_for(step);
    assert_string_equal(finding_names(&plan, SEVERITY_NOTE), "setting-forbidden");
}

TEST(a_preferred_network_beats_a_faster_one_and_is_missed_when_it_fails)
{
    struct step *step = step_with_two_rails("prefer=eth0", "on");

    add_address(step, EVERY, "eth1", "10.1.0.#/24", 100000);
    struct plan plan = plan_for(step);
    assert_string_equal(planned(&plan, 0, "GLOO_SOCKET_IFNAME"), "eth0");
    add_failure(step, EVERY, 1, "eth0", RESULT_SILENT);
    plan = plan_for(step);
    assert_string_equal(planned(&plan, 0, "GLOO_SOCKET_IFNAME"), "eth1");
    assert_string_equal(finding_names(&plan, SEVERITY_NOTE), "network-fallback");
}

RUN(CASE(a_file_reads_the_same_however_it_was_saved), CASE(an_error_names_the_file_the_line_and_the_nearest_name),
    CASE(each_limit_is_refused), CASE(a_partition_beats_the_site_an_argument_the_file_and_the_job_both),
    CASE(a_healthy_rdma_job_that_did_not_ask_gets_no_variable), CASE(the_site_rules_a_rail_in_or_out),
    CASE(a_preferred_network_beats_a_faster_one_and_is_missed_when_it_fails))
