/* Tells the compute rails from those for storage and management. Where the evidence is not clear, a rail stays. */
#include "core/plan/rdma/fabric.h"

#include "core/libraries/library.h"

/* Some rails together. One that is next to a GPU weighs more, since it can use GPUDirect RDMA at full speed. */
struct total {
    uint64_t weight;
    size_t count, next_to_gpu;
};

static void add_to_total(struct total *total, const struct rail_class *class)
{
    total->weight += (uint64_t)LARGER(class->rate, 1) * (class->gpu ? RATE_GAP : 1);
    total->count++;
    total->next_to_gpu += class->gpu != 0;
}

static bool outweighs(struct total a, struct total b)
{
    return a.weight != b.weight ? a.weight > b.weight : a.count > b.count;
}

static struct total total_at_rate(const struct rail_class *classes, size_t count, uint32_t rate)
{
    struct total total = {0};

    for (size_t i = 0; i < count; i++)
        if (classes[i].verdict == RAIL_USED && classes[i].rate == rate)
            add_to_total(&total, &classes[i]);
    return total;
}

/* Slow ports go only if they are clearly slower one by one, and also all together. */
static void leave_out_slower(struct rail_class *classes, size_t count)
{
    struct total totals[MAX_RDMA_PORTS];
    size_t best = 0;

    for (size_t i = 0; i < count; i++) {
        totals[i] = total_at_rate(classes, count, classes[i].rate);
        best = outweighs(totals[i], totals[best]) ? i : best;
    }
    for (size_t i = 0; i < count; i++)
        if (classes[i].verdict == RAIL_USED && classes[i].rate != 0 &&
            classes[i].rate <= classes[best].rate / RATE_GAP && totals[i].weight <= totals[best].weight / RATE_GAP)
            classes[i].verdict = RAIL_SLOWER;
}

/* NCCL cannot connect InfiniBand to RoCE, so a job gets one of them. */
void rank_classes(struct rail_class *classes, size_t count)
{
    struct total infiniband = {0}, roce = {0};
    bool any_preferred = false;

    for (size_t i = 0; i < count; i++)
        any_preferred |= classes[i].verdict == RAIL_USED && classes[i].preferred;
    for (struct rail_class *class = classes; class < classes + count; class ++) {
        if (class->verdict == RAIL_USED && class->preferred != any_preferred)
            class->verdict = RAIL_NOT_PREFERRED;
        if (class->verdict == RAIL_USED)
            add_to_total(class->link_layer == LINK_INFINIBAND ? &infiniband : &roce, class);
    }
    for (struct rail_class *class = classes; class < classes + count; class ++)
        if (class->verdict == RAIL_USED && (class->link_layer == LINK_ETHERNET) != (roce.weight > infiniband.weight))
            class->verdict = RAIL_OTHER_LAYER;
    leave_out_slower(classes, count);
}

/* The plan's rails, as they are being ranked. */
struct ranking {
    const struct planner *planner;
    const struct rail *rails;
    struct rail_class classes[MAX_RDMA_PORTS];
    size_t count;
};

static bool has_known_fabric(const struct ranking *ranking, size_t i)
{
    return ranking->classes[i].verdict == RAIL_USED && ranking->rails[i].fabric != 0;
}

/* Whether the rail's fabric has the only port next to some GPU. */
static bool serves_a_gpu_alone(const struct ranking *ranking, uint32_t fabric)
{
    for (size_t i = 0; i < ranking->count; i++) {
        bool is_alone =
            has_known_fabric(ranking, i) && ranking->rails[i].fabric == fabric && ranking->classes[i].gpu != 0;

        for (size_t j = 0; is_alone && j < ranking->count; j++)
            is_alone = !has_known_fabric(ranking, j) || ranking->rails[j].fabric == fabric ||
                       ranking->classes[j].gpu != ranking->classes[i].gpu;
        if (is_alone)
            return true;
    }
    return false;
}

/* They might have been on any fabric, so each small one gets the benefit of the doubt. */
static size_t count_lost_rails(const struct ranking *ranking)
{
    const struct rdma_targets *targets = &ranking->planner->targets->rails;
    size_t expected = 0, found = 0;

    for (size_t i = 0; i < targets->position_count; i++)
        expected += targets->positions[i].class.verdict == RAIL_USED && targets->positions[i].active > 0;
    for (size_t i = 0; i < ranking->count; i++)
        found += ranking->classes[i].verdict == RAIL_USED;
    return expected - SMALLER(found, expected);
}

/* Fabrics of one shape count together, as the rails of a rail-only cluster or the planes of a multi-plane one. */
static void leave_out_other_fabrics(struct ranking *ranking)
{
    struct total fabrics[MAX_RDMA_PORTS] = {0}, shapes[MAX_RDMA_PORTS] = {0}, near = {0};
    const size_t lost = count_lost_rails(ranking);
    bool leaves[MAX_RDMA_PORTS] = {false};
    size_t best = 0;

    for (size_t i = 0; i < ranking->count; i++)
        for (size_t j = 0; has_known_fabric(ranking, i) && j < ranking->count; j++)
            if (has_known_fabric(ranking, j) && ranking->rails[j].fabric == ranking->rails[i].fabric)
                add_to_total(&fabrics[i], &ranking->classes[j]);
    for (size_t i = 0; i < ranking->count; i++) {
        for (size_t j = 0; fabrics[i].count > 0 && j < ranking->count; j++)
            if (fabrics[j].weight == fabrics[i].weight && fabrics[j].count == fabrics[i].count)
                add_to_total(&shapes[i], &ranking->classes[j]);
        best = outweighs(shapes[i], shapes[best]) ? i : best;
        if (fabrics[i].next_to_gpu > 0)
            add_to_total(&near, &ranking->classes[i]);
    }
    for (size_t i = 0; i < ranking->count; i++) {
        const bool is_away_from_gpus = near.count > 0 && fabrics[i].next_to_gpu == 0 &&
                                       shapes[i].count <= near.count + lost &&
                                       shapes[i].weight <= near.weight * (near.count + lost) / near.count;
        /* Among fabrics of one size, a slower one may be a compute rail on an older switch. */
        const bool is_minor =
            fabrics[i].count != fabrics[best].count
                ? 2 * (shapes[i].count + lost) <= shapes[best].count
                : fabrics[i].weight > fabrics[best].weight && 4 * shapes[i].count <= shapes[best].count;

        leaves[i] = has_known_fabric(ranking, i) &&
                    (is_away_from_gpus || (is_minor && !serves_a_gpu_alone(ranking, ranking->rails[i].fabric)));
    }
    for (size_t i = 0; i < ranking->count; i++)
        if (leaves[i])
            ranking->classes[i].verdict = RAIL_OTHER_FABRIC;
}

/* NCCL pairs a node's first device with the other's first, whatever the order of its list. */
static bool differ_in_order(const struct planner *planner, const struct rail *a, const struct rail *b)
{
    for (size_t node = 1;
         a->fabric != b->fabric && a->fabric != 0 && b->fabric != 0 && node < planner->step->node_count; node++)
        if ((a->ends[node].port < b->ends[node].port) != (a->ends[0].port < b->ends[0].port))
            return true;
    return false;
}

static bool is_on_ipv6(const struct planner *planner, const struct rail *rail, size_t node)
{
    const struct gid *gid = port_gid(rail_port(planner, rail, node), rail->ends[node].gid);

    return gid && gid->address.family == AF_INET6 && !address_needs_scope(&gid->address);
}

/* For all of a node's ports together, NCCL can be told one index, or to take IPv6, or nothing. */
static bool differ_in_gids(const struct planner *planner, const struct rail *a, const struct rail *b)
{
    for (size_t node = 0; !(a->own_gids && b->own_gids) && node < planner->step->node_count; node++) {
        const struct port_target *targets = planner->targets->rails.ports[node];
        const struct rdma_end first = a->ends[node], second = b->ends[node];

        if (first.gid != second.gid &&
            !(first.gid == targets[first.port].own_gid && second.gid == targets[second.port].own_gid) &&
            !(is_on_ipv6(planner, a, node) && is_on_ipv6(planner, b, node)))
            return true;
    }
    return false;
}

typedef bool conflict_test(const struct planner *planner, const struct rail *a, const struct rail *b);

/* Why a rail should give way to others, the strongest reason first. */
struct penalty {
    bool changes_position;
    size_t fabric_size, conflicts;
};

static struct penalty penalty_of(const struct ranking *ranking, size_t i, conflict_test *conflict)
{
    const struct rail *rail = &ranking->rails[i];
    struct penalty penalty = {first_node_out_of_position(ranking->planner, rail) != NONE};

    for (size_t j = 0; ranking->classes[i].verdict == RAIL_USED && j < ranking->count; j++) {
        if (ranking->classes[j].verdict == RAIL_USED) {
            penalty.fabric_size += ranking->rails[j].fabric == rail->fabric;
            penalty.conflicts += conflict(ranking->planner, rail, &ranking->rails[j]);
        }
    }
    return penalty;
}

static bool is_as_strong(struct penalty a, struct penalty b)
{
    if (a.conflicts == 0 || b.conflicts == 0)
        return a.conflicts > 0;
    if (a.changes_position != b.changes_position)
        return a.changes_position;
    return a.fabric_size <= b.fabric_size / 2 || (b.fabric_size > a.fabric_size / 2 && a.conflicts >= b.conflicts);
}

static void resolve_conflicts(struct ranking *ranking, conflict_test *conflict, enum rail_verdict verdict)
{
    for (;;) {
        struct penalty strongest = {0};
        size_t worst = NONE;

        for (size_t i = 0; i < ranking->count; i++) {
            const struct penalty penalty = penalty_of(ranking, i, conflict);

            if (is_as_strong(penalty, strongest)) {
                strongest = penalty;
                worst = i;
            }
        }
        if (worst == NONE)
            return;
        ranking->classes[worst].verdict = verdict;
    }
}

static bool nccl_list_allows(const struct planner *planner, const struct rail *rail)
{
    for (size_t node = 0; node < planner->step->node_count; node++) {
        const char *list = inventory_value(node_inventory(planner, node), "NCCL_IB_HCA");
        const struct rdma_port *port = rail_port(planner, rail, node);

        if (list && !nccl_list_matches(list, port->device, port->number))
            return false;
    }
    return true;
}

static enum rail_verdict verdict_of_nccl_settings(const struct planner *planner, const struct rail *rail)
{
    if (!nccl_list_allows(planner, rail))
        return RAIL_NOT_ALLOWED;
    for (size_t node = 0; !rail->own_gids && node < planner->step->node_count; node++)
        if (inventory_value(node_inventory(planner, node), "NCCL_IB_GID_INDEX"))
            return RAIL_OTHER_GID;
    return RAIL_USED;
}

/* The positions were ranked with all their ports, so no fault changes the best class while it has a rail left. */
static void rank_rails(struct ranking *ranking, bool for_nccl)
{
    const struct planner *planner = ranking->planner;
    enum rail_verdict of_position[MAX_RDMA_PORTS];
    bool has_best_class = false;

    for (size_t i = 0; i < ranking->count; i++) {
        const struct rail *rail = &ranking->rails[i];

        of_position[i] = position_of_port(planner, 0, rail->ends[0].port)->class.verdict;
        ranking->classes[i] =
            (struct rail_class){rail->link_layer, rail->rate, rail_port(planner, rail, 0)->gpu, rail->preferred,
                                for_nccl ? verdict_of_nccl_settings(planner, rail) : RAIL_USED};
        has_best_class |= ranking->classes[i].verdict == RAIL_USED && of_position[i] == RAIL_USED;
    }
    for (size_t i = 0; has_best_class && i < ranking->count; i++)
        if (ranking->classes[i].verdict == RAIL_USED)
            ranking->classes[i].verdict = of_position[i];
    if (!has_best_class)
        rank_classes(ranking->classes, ranking->count);
}

struct rail_set choose_rails(struct planner *planner, bool for_nccl)
{
    struct ranking ranking = {planner, planner->plan.rails, .count = planner->plan.rail_count};
    struct rail_set set = {.verdicts = ARENA_NEW(planner->arena, enum rail_verdict, ranking.count)};

    rank_rails(&ranking, for_nccl);
    leave_out_other_fabrics(&ranking);
    if (for_nccl) {
        resolve_conflicts(&ranking, differ_in_order, RAIL_OUT_OF_ORDER);
        resolve_conflicts(&ranking, differ_in_gids, RAIL_OTHER_GID);
    }
    for (size_t i = 0; i < ranking.count; i++) {
        set.verdicts[i] = ranking.classes[i].verdict;
        if (set.verdicts[i] == RAIL_USED)
            *ARENA_PUSH(planner->arena, set.rails, set.count) = &planner->plan.rails[i];
    }
    return set;
}

const char *verdict_text(enum rail_verdict verdict)
{
    static const char *const texts[] = {
        [RAIL_USED] = "passed, and none is faster",
        [RAIL_NOT_ALLOWED] = "not named by the job",
        [RAIL_NOT_PREFERRED] = "the site prefers another",
        [RAIL_OTHER_LAYER] = "of another link layer",
        [RAIL_SLOWER] = "far slower",
        [RAIL_OTHER_FABRIC] = "on another fabric, such as one for storage",
        [RAIL_OUT_OF_ORDER] = "in another PCI order on some nodes",
        [RAIL_OTHER_GID] = "needs another GID index than the other rails",
    };

    return texts[verdict];
}
