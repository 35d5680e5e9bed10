/* The one place where a finding becomes text. It needs only libc, so the plugin uses it too. */
#pragma once

#include "core/model/fact.h"
#include "core/model/node/outcome.h"
#include "core/util/hostlist.h"

/* Printable, and cut at this size. Returned by value, so that it can stand in an argument list. */
struct line {
    char text[2048];
};

/* "comm-tune: LEVEL: SUMMARY [NAME]", with what became of the job. */
struct line finding_first_line(const struct finding *finding, enum outcome outcome);

struct line finding_summary(const struct finding *finding);
struct line finding_detail(const struct finding *finding, size_t index);

/* Both are empty where the finding has none. */
struct line finding_cause(const struct finding *finding);
struct line finding_advice(const struct finding *finding);

/* NULL for a fact that holds no measurement. */
const char *fact_unit(const struct fact *fact);

struct line format_line(const char *format, ...) PRINTF_LIKE(1, 2);
struct line node_list_text(const struct strings *nodes, enum hostlist_form form, bool *is_whole);
struct line rate_text(double mbps);
struct line call_error_text(const struct call_error *error);
