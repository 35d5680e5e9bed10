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

uint32_t options_stall_ms(const struct options *options, size_t node_count)
{
    uint32_t stall_ms = options->sets_watch || options->kill_ms || node_count != 1 ? options->watch_ms : 0;

    if (options->kill_ms && !(options->sets_watch && stall_ms))
        stall_ms = SMALLER(stall_ms ? stall_ms : DEFAULT_STALL_MS, options->kill_ms);
    return stall_ms ? LARGER(stall_ms, SHORTEST_STALL_MS) : 0;
}

const char *trait_name(enum trait trait)
{
    static const char *const names[] = {"gpu", "cpu", "network", "nccl"};

    return names[trait];
}
