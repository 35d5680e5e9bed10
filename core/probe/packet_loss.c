/*
 * A transfer at full speed can overflow a healthy switch's buffer. So its retransmissions only call for slow transfers,
 * which decide whether the link loses packets.
 */
#include "core/probe/prober.h"

enum {
    LOSSY_PERCENT = 3,
    LEAST_LOST = 12,    /* packets, before a link counts as lossy */
    FEW_PACKETS = 100,  /* clear a link that lost none of them */
    MANY_PACKETS = 500, /* clear any link that is not lossy by then */
    MAX_TRIES = 10,
};

static bool is_lossy(const struct loss_test *test)
{
    return test->lost_packets >= LEAST_LOST && 100 * test->lost_packets >= LOSSY_PERCENT * test->packets;
}

static bool is_clean(const struct loss_test *test)
{
    return !is_lossy(test) && test->packets >= (test->lost_packets ? MANY_PACKETS : FEW_PACKETS);
}

static bool needs_transfer(const struct loss_test *test)
{
    return test->path && test->tries < MAX_TRIES && !is_lossy(test) && !is_clean(test);
}

static const struct probe *path_to_another_node(const struct probe *path)
{
    const struct prober *prober = path->prober;

    for (const struct probe *other = prober->probes; other < prober->probes + prober->probe_count; other++)
        if (other->destination.to != path->destination.to && other->path == PATH_ROUTED &&
            other->result == RESULT_PASSED && other->address->network == path->address->network)
            return other;
    return NULL;
}

struct loss_test *next_loss_test(struct ranked_link *link)
{
    if (is_lossy(&link->loss) && !link->control.path)
        link->control.path = path_to_another_node(link->probe);
    return needs_transfer(&link->loss) ? &link->loss : needs_transfer(&link->control) ? &link->control : NULL;
}

void add_loss_result(const struct ranked_link *link, struct rate *rate)
{
    if (!is_lossy(&link->loss))
        return;
    rate->loss_percent = 100 * link->loss.lost_packets / LARGER(link->loss.packets, link->loss.lost_packets);
    rate->lossy_end = is_lossy(&link->control)   ? LOSSY_END_SENDER
                      : is_clean(&link->control) ? LOSSY_END_RECEIVER
                                                 : LOSSY_END_UNKNOWN;
}
