#include "core/model/finding.h"

#include "core/util/string.h"

enum nature { ADVICE, FAULT };

static const struct {
    const char *name;
    enum severity severity;
    enum nature nature;
} kinds[FINDING_KINDS] = {
#define FINDING(id, name, severity, nature) {name, SEVERITY_##severity, nature},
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
    return kinds[kind].nature == FAULT;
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
