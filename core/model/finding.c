#include "core/model/finding.h"

#include "core/util/string.h"

enum category { ADVICE, FAULT };

static const struct {
    const char *name;
    enum severity severity;
    enum category category;
} kinds[FINDING_KINDS] = {
#define FINDING(id, name, severity, category) {name, SEVERITY_##severity, category},
#include "core/model/findings.def"
#undef FINDING
};

const char *finding_name(enum finding_kind kind)
{
    return kinds[kind].name;
}

enum severity finding_usual_severity(enum finding_kind kind)
{
    return kinds[kind].severity;
}

bool finding_is_fault(enum finding_kind kind)
{
    return kinds[kind].category == FAULT;
}

bool finding_from_name(const char *name, enum finding_kind *kind)
{
    for (*kind = 0; *kind < FINDING_KINDS; (*kind)++)
        if (streq(name, kinds[*kind].name))
            return true;
    return false;
}

const char *severity_name(enum severity severity)
{
    static const char *const names[] = {"info", "note", "warning", "error"};

    return names[severity];
}
