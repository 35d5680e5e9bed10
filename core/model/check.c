#include "core/model/check.h"

bool is_far_slower(const struct measurement *measurement, const struct measurement *than, uint32_t percent)
{
    enum { TRIP_FACTOR = 10, TRIP_SLACK_NS = 1000000 };

    return 100 * (uint64_t)measurement->kbps < percent * (uint64_t)than->kbps ||
           measurement->round_trip_ns > TRIP_FACTOR * (uint64_t)than->round_trip_ns + TRIP_SLACK_NS;
}

bool link_is_lost(const struct check *check, const struct link *link)
{
    return check->lost[link->from] || check->lost[link->to];
}

enum link_status judge_link(const struct check *check, const struct tested_network *network, const struct link *link)
{
    const struct measurement reference = {.kbps = network->reference_kbps,
                                          .round_trip_ns = network->typical.round_trip_ns};
    const uint32_t percent = link->best.cpu_bound ? BUSY_SLOW_PERCENT : SLOW_PERCENT;

    if (link->best.result == MEASUREMENT_TAKEN)
        return !link->cleared && is_far_slower(&link->best, &reference, percent) ? LINK_SLOW : LINK_GOOD;
    /* A failed measurement says nothing about the link if one of its nodes was lost. */
    return link->best.result == MEASUREMENT_FAILED && !link_is_lost(check, link) ? LINK_DEAD : LINK_UNKNOWN;
}

size_t rounds_for_all_pairs(size_t node_count)
{
    return node_count < 2 ? 0 : node_count - 1 + node_count % 2;
}

const struct link *fault_example(const struct link_fault *fault)
{
    const struct link *example = fault->links[0];

    for (size_t i = 0; i < fault->link_count; i++)
        if (fault->links[i]->confirmed_bad &&
            (!example->confirmed_bad || fault->links[i]->best.kbps > example->best.kbps))
            example = fault->links[i];
    return example;
}

bool suspect_counts(const struct verdict *verdict, const struct suspect *suspect)
{
    return suspect->is_used && (suspect->confirmed || !verdict->failure);
}
