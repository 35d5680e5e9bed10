/* Findings as text and as JSON. */
#include "tests/unit/fixture.h"

#include "core/report/report.h"

#include <errno.h>

static const struct {
    enum fact_kind kind;
    const char *template, *unit, *cause, *advice;
} facts[] = {
#define TEXT(id, ...) {FACT_##id, __VA_ARGS__},
#include "core/model/facts.def"
#undef TEXT
};

/* A misspelt member would expand to nothing. With every member set, each must add at least one '@' or '7'. */
static void assert_fully_expanded(const char *template, const char *text)
{
    size_t members = 0, marks = 0;

    for (const char *at = template ? template : ""; *at; at++)
        members += (size_t)(*at == '{') + (*at == '7');
    for (const char *at = text; *at; at++)
        marks += *at == '@' || *at == '7';
    if (marks != members || strpbrk(text, "{}[]"))
        fail_msg("'%s' gives '%s'", template, text);
}

TEST(every_text_names_only_members_that_exist)
{
    const char *node = "@";

    for (size_t i = 0; i < COUNT_OF(facts); i++) {
        const struct finding finding = {
            .nodes = {&node, 1},
            .pairs = &(struct node_pair){"@", "n2"},
            .pair_count = 1,
            .failed_pairs = 1,
            .summary = {facts[i].kind,
                        "@",
                        "@",
                        "@",
                        "@",
                        "@",
                        "@",
                        "@",
                        7,
                        &(const struct setting){"@", "v"},
                        "@",
                        "@",
                        "@",
                        7,
                        7,
                        7,
                        {.text = "@"}},
        };

        assert_fully_expanded(facts[i].template, finding_summary(&finding).text);
        assert_fully_expanded(facts[i].advice, finding_advice(&finding).text);
    }
}

TEST(optional_parts_are_left_out_and_users_text_stays_text)
{
    const char *node = "n2";
    struct finding finding = {.nodes = {&node, 1},
                              .summary = FACT(NETWORK_FAILED, .device = "[{node}\n", .alternative = "eth0")};

    assert_string_equal(finding_summary(&finding).text, "[{node}? is unreachable on n2; falling back to eth0");
    assert_string_equal(finding_advice(&finding).text, "--exclude=n2, and tell your administrator");
    finding.on_all_nodes = true;
    assert_string_equal(finding_advice(&finding).text, "tell your administrator");
}

TEST(json_has_the_devices_measurements_and_failed_calls)
{
    struct step *step = new_step(2, "on");

    add_address(step, EVERY, "data0", "10.1.0.#/24", 10000);
    add_address(step, EVERY, "mgmt0", "10.2.0.#/24", 1000);
    add_failure(step, 0, 1, "data0", RESULT_NO_NEIGHBOUR);
    step->nodes[0].probe_results.failures[0].error = errno_error("connect", EHOSTUNREACH);
    const struct plan plan = plan_for(step);
    const char *json = json_compact(&arena, findings_json(&plan));

    assert_contains(report_message(&arena, step, &plan),
                    "n1 -> n2  no ARP reply from 10.1.0.2 in 2.0 s (connect failed: No route to host)");
    assert_contains(json, "{\"node\":\"n2\",\"name\":\"data0\"}");
    assert_contains(json, "{\"node\":\"n2\",\"peer\":\"n1\",\"device\":\"data0\",\"unit\":\"s\",\"measured\":2.0,");
    assert_contains(json, "\"call\":\"connect\",\"code\":113,\"text\":\"No route to host\"");
}

RUN(CASE(every_text_names_only_members_that_exist), CASE(optional_parts_are_left_out_and_users_text_stays_text),
    CASE(json_has_the_devices_measurements_and_failed_calls))
