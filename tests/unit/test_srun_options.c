#include "tests/unit/fixture.h"

#include "core/runtime/command.h"
#include "core/slurm/srun_options.h"

#include <string.h>

static const char *value_in(const char *line, const char *name)
{
    struct arguments arguments = {0};

    for (char *rest = arena_copy(&arena, line); rest;)
        arguments_add(&arena, &arguments, strsep(&rest, " "));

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

RUN(CASE(every_form_of_an_option_is_found), CASE(a_value_or_an_argument_of_the_program_is_no_option),
    CASE(an_exact_name_wins_and_an_ambiguous_prefix_is_unknown))
