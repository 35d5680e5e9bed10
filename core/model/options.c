#include "core/model/options.h"

const char *mode_name(enum mode mode)
{
    static const char *const names[] = {"off", "observe", "repair", "on", "strict"};

    return names[mode];
}

bool mode_stops_on(enum mode mode, enum severity severity)
{
    return (mode == MODE_ON && severity == SEVERITY_ERROR) || (mode == MODE_STRICT && severity >= SEVERITY_WARNING);
}

enum severity options_severity(const struct options *options, enum finding_kind kind)
{
    return options->severities[kind].is_set ? options->severities[kind].to : finding_usual_severity(kind);
}

const char *trait_name(enum trait trait)
{
    static const char *const names[] = {"gpu", "cpu", "network", "nccl"};

    return names[trait];
}
