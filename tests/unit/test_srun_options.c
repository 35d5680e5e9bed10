#include "tests/unit/fixture.h"

#include "core/runtime/command.h"
#include "core/runtime/environment_list.h"
#include "core/slurm/srun_options.h"

#include <string.h>

static struct arguments split(const char *line)
{
    struct arguments arguments = {0};

    for (char *rest = arena_copy(&arena, line); rest;)
        arguments_add(&arena, &arguments, strsep(&rest, " "));
    return arguments;
}

static const char *value_in(const char *line, const char *name)
{
    const struct arguments arguments = split(line);
    const char *value = srun_option(arguments.items, arguments.count, name);
    return value ? value : "absent";
}

TEST(every_form_of_an_option_is_found)
{
    static const char *const lines[] = {"-p gpu",
                                        "-pgpu",
                                        "-vlp gpu",
                                        "-lpgpu",
                                        "--partition=gpu",
                                        "--par gpu",
                                        "srun -N 2 -p gpu",
                                        "-p cpu -p gpu",
                                        "--site-flag x -p gpu",
                                        "-n1 a : -p gpu b",
                                        "-p gpu : -p cpu a"};

    for (size_t i = 0; i < COUNT_OF(lines); i++)
        assert_string_equal(value_in(lines[i], "--partition"), "gpu");
    assert_string_equal(value_in("--cpu_bind=cores", "--cpu-bind"), "cores");
    assert_string_equal(value_in("--pty bash", "--pty"), "");
}

TEST(a_value_or_an_argument_of_the_program_is_no_option)
{
    static const char *const lines[] = {"-J -pgpu",     "-Jpgpu", "-Kp", "--comment -p", "srun program -p gpu",
                                        "-l -- -p gpu", "--p=gpu"};

    for (size_t i = 0; i < COUNT_OF(lines); i++)
        assert_string_equal(value_in(lines[i], "--partition"), "absent");
}

TEST(an_exact_name_wins_and_an_ambiguous_prefix_is_unknown)
{
    assert_string_equal(value_in("--mem 1G", "--mem-bind"), "absent");
    assert_int_equal(srun_count_values("--mem"), 1);
    assert_int_equal(srun_count_values("--excl"), UNKNOWN_OPTION);
    assert_int_equal(srun_count_values("--exclud"), 1);
    assert_int_equal(srun_count_values("--exclus"), 0);
    assert_int_equal(srun_count_values("--site-flag"), UNKNOWN_OPTION);
    assert_int_equal(srun_count_values("--site-flag=1"), 0);
}

static struct binding_options binding_of(const char *line, const char *variable)
{
    const struct arguments arguments = split(line);
    const struct environment environment = environment_from_block(&arena, variable, strlen(variable) + 1);

    return srun_binding_options(arguments.items, arguments.count, &environment);
}

TEST(no_program_of_a_heterogeneous_step_gives_srun_an_option)
{
    assert_false(
        binding_of("srun -N1 a --dist-url=tcp://h:1 : -N1 b --dist=tcp://h:1 --cpu-bind=cores", "").binds_cpus);
    assert_false(binding_of("srun -N1 --dist-url=tcp://h:1", "").binds_cpus);
    assert_false(binding_of("srun --whole a --dist=tcp://h:1 --image=x : b", "").in_container);
    assert_true(binding_of("srun -N1 a --dist-url=x : -N1 --dist=block:cyclic b", "").binds_cpus);
}

TEST(a_container_is_seen_in_options_and_in_their_variables)
{
    assert_true(binding_of("srun --container-image ubuntu a", "").in_container);
    assert_true(binding_of("srun -N1 a : --container=/bundle b", "").in_container);
    assert_true(binding_of("srun a", "PYXIS_CONTAINER_IMAGE=ubuntu").in_container);
    assert_true(binding_of("srun a", "SLURM_SPANK__SLURM_SPANK_OPTION_pyxis_container_name=x").in_container);
    assert_false(binding_of("srun -J container --comment=image a --container-image=x", "IMAGE=x").in_container);
}

RUN(CASE(no_program_of_a_heterogeneous_step_gives_srun_an_option),
    CASE(a_container_is_seen_in_options_and_in_their_variables), CASE(every_form_of_an_option_is_found),
    CASE(a_value_or_an_argument_of_the_program_is_no_option),
    CASE(an_exact_name_wins_and_an_ambiguous_prefix_is_unknown))
