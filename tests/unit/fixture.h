/* Builds steps by hand, for the pure stages. */
#pragma once

#include "core/config/options.h"
#include "core/inventory/resources.h"
#include "core/plan/plan.h"
#include "core/util/string.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>

#include <cmocka.h>

/* Freed after each test. */
extern struct arena arena;
int free_arena(void **state);

#define TEST(name) static void name(__attribute__((unused)) void **state)
#define CASE(name) cmocka_unit_test_teardown(name, free_arena)
#define RUN(...)                                          \
    int main(void)                                        \
    {                                                     \
        const struct CMUnitTest tests[] = {__VA_ARGS__};  \
        return cmocka_run_group_tests(tests, NULL, NULL); \
    }

#define assert_contains(text, part)                                       \
    do {                                                                  \
        const char *whole = (text);                                       \
        if (!whole || !strstr(whole, part))                               \
            fail_msg("'%s' is not in: %s", part, whole ? whole : "NULL"); \
    } while (0)

/* For `node` and `from` below. */
#define EVERY SIZE_MAX

/* Nodes n1, n2 and so on, each with loopback alone, a GPU, and a program that uses Open MPI and NCCL. */
struct step *new_step(size_t node_count, const char *options);

/* `pattern` is a CIDR in which '#' stands for the node's number. */
void add_address(struct step *step, size_t node, const char *interface, const char *pattern, uint32_t speed);
void add_setting(struct step *step, size_t node, const char *name, const char *value, const char *file);

/* Each node has an Ethernet, and InfiniBand ports with an IP address each. */
enum { RAILS = 8 };
struct step *new_rail_step(size_t node_count);

/* Probes to every address of an interface have failed. */
void add_failure(struct step *step, size_t from, size_t node, const char *interface, enum result result);

/* For a small step, it also checks that a capture gives the same plan. */
struct plan plan_for(const struct step *step);

/* "unset" where the plan leaves the variable alone, and "removed" where it removes it. */
const char *planned(const struct plan *plan, size_t node, const char *name);

/* The names of the findings from `least` up, with commas between. */
const char *finding_names(const struct plan *plan, enum severity least);

/* A new folder, removed after the test, and files in it. */
const char *scratch_folder(void);
const char *scratch_file(const char *name, const char *contents);
