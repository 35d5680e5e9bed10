/* The finding for a network that passes its probes, but loses packets. */
#include "core/plan/network/blame.h"

void explain_packet_loss(struct planner *planner, const struct network *network, const char *alternative)
{
    const size_t count = planner->step->node_count;
    struct finding *finding = add_finding(planner, FINDING_PACKET_LOSS,
                                          FACT(PACKET_LOSS, .device = network->name, .alternative = alternative));
    bool *at_fault = ARENA_NEW(planner->arena, bool, count);
    bool has_clean_link = false;

    for (size_t node = 0; node < count; node++) {
        const struct rate *rate = rate_into(planner, network, node);
        const size_t sender = (node + count - 1) % count;

        has_clean_link |= rate && rate->loss_percent == 0;
        if (!rate || rate->loss_percent == 0)
            continue;
        at_fault[node] |= rate->lossy_end == LOSSY_END_RECEIVER;
        at_fault[sender] |= rate->lossy_end == LOSSY_END_SENDER;
        add_detail(planner, finding,
                   FACT(LOST_PACKETS, .node = node_name(planner, node), .peer = node_name(planner, sender),
                        .device = network->name, .subnet = network->subnet, .measured = rate->loss_percent));
    }
    for (size_t node = 0; has_clean_link && node < count; node++)
        if (at_fault[node])
            blame(planner, finding, node);
    for (size_t node = 0; node < count; node++) {
        const struct rate *rate = rate_into(planner, network, node);
        const size_t sender = (node + count - 1) % count;

        if (rate && rate->loss_percent > 0 && !(has_clean_link && (at_fault[node] || at_fault[sender])))
            add_pair(planner, finding, sender, node);
    }
}
