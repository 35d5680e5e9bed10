/* The kinds of finding, whose names are public: they appear in messages and reports, and `ignore=` takes them. */
#pragma once

#include "core/util/base.h"

enum severity {
    SEVERITY_INFO,    /* shown only by `verbose` and in reports */
    SEVERITY_NOTE,    /* advice, shown in a job's first step */
    SEVERITY_WARNING, /* stops the job under `strict` */
    SEVERITY_ERROR,   /* stops the job under `on` and `strict` */
};

enum finding_kind {
#define FINDING(id, name, severity, category) FINDING_##id,
#include "core/model/findings.def"
#undef FINDING
    FINDING_KINDS
};

const char *finding_name(enum finding_kind kind);
enum severity finding_usual_severity(enum finding_kind kind);
bool finding_is_fault(enum finding_kind kind);
bool finding_from_name(const char *name, enum finding_kind *kind);
const char *severity_name(enum severity severity);
