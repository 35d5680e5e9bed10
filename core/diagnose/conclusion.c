/* Builds the finding. */
#include "core/diagnose/evidence.h"

#include <stdlib.h>

void conclude(struct evidence *evidence, enum finding_kind kind, bool is_certain, struct fact summary)
{
    struct diagnosis *diagnosis = &evidence->diagnosis;

    diagnosis->state = kind == FINDING_RANK_SLOW ? JOB_PROGRESSING : JOB_FAULTY;
    diagnosis->has_finding = true;
    diagnosis->is_certain = is_certain;
    diagnosis->finding.kind = kind;
    diagnosis->finding.severity = finding_usual_severity(kind);
    diagnosis->finding.on_all_nodes = diagnosis->finding.nodes.count == evidence->step->node_count;
    diagnosis->finding.summary = summary;
}

/* The stall began with the last traffic of any rank that waits. Within one node, only the stacks can date it. */
struct stall measure_stall(const struct evidence *evidence)
{
    uint32_t exact = UINT32_MAX, bound = UINT32_MAX;

    EACH_RANK (rank, evidence) {
        const struct rank_sample *sample = rank->sample;
        const uint32_t unchanged = sample->stack.unchanged_ms;

        if (!is_waiting(rank) && count_waiting(evidence) > 0)
            continue;
        if (sample->quiet_is_exact && (!evidence->is_on_one_node || sample->quiet_ms <= sample->asleep_ms))
            exact = SMALLER(exact, LARGER(sample->quiet_ms, unchanged));
        else
            bound = SMALLER(bound, unchanged ? unchanged : sample->quiet_ms);
    }
    return exact != UINT32_MAX ? (struct stall){exact, true} : (struct stall){bound != UINT32_MAX ? bound : 0};
}

void conclude_stall(struct evidence *evidence, enum finding_kind kind, bool is_certain, struct fact summary)
{
    const struct stall stall = measure_stall(evidence);

    evidence->diagnosis.lasted_ms = stall.ms;
    summary.measured = stall.ms / 1000.0;
    summary.wanted = stall.is_exact ? NULL : "at least";
    conclude(evidence, kind, is_certain, summary);
}

void add_fact(struct evidence *evidence, struct fact fact)
{
    struct finding *finding = &evidence->diagnosis.finding;

    *ARENA_PUSH(evidence->arena, finding->details, finding->detail_count) = fact;
}

void blame_node(struct evidence *evidence, const struct node_sample *node)
{
    struct strings *nodes = &evidence->diagnosis.finding.nodes;

    if (!strings_have(nodes, node->name))
        strings_add(evidence->arena, nodes, node->name);
}

void blame_number(struct evidence *evidence, uint32_t rank)
{
    struct diagnosis *diagnosis = &evidence->diagnosis;

    if (diagnosis->rank_count == 0 || diagnosis->ranks[diagnosis->rank_count - 1] != rank)
        *ARENA_PUSH(evidence->arena, diagnosis->ranks, diagnosis->rank_count) = rank;
}

void blame_rank(struct evidence *evidence, struct rank *rank)
{
    rank->is_suspect = true;
    blame_node(evidence, rank->node);
    blame_number(evidence, rank->sample->rank);
}

void blame_ranks_of(struct evidence *evidence, const struct node_sample *node)
{
    blame_node(evidence, node);
    for (size_t i = 0; i < node->rank_count; i++)
        blame_number(evidence, node->ranks[i].rank);
}

const char *count_text(struct arena *arena, size_t count)
{
    return arena_format(arena, "%zu rank%s", count, count == 1 ? "" : "s");
}

const char *ranks_text(struct arena *arena, const uint32_t *ranks, size_t count)
{
    enum { LONGEST = 50 };
    struct text text = text_new(arena);
    size_t first = 0;

    if (count == 0)
        return NULL;
    text_add(&text, "rank%s ", ranks[0] == ranks[count - 1] ? "" : "s");
    for (size_t last = 0; first < count && text.length < LONGEST; first = ++last) {
        while (last + 1 < count && ranks[last + 1] - ranks[last] <= 1)
            last++;
        text_add(&text, "%s%u", first ? "," : "", ranks[first]);
        if (ranks[last] > ranks[first])
            text_add(&text, "-%u", ranks[last]);
    }
    if (first < count)
        text_add(&text, " and %zu more", count - first);
    return text.string;
}

const char *blamed_text(struct evidence *evidence)
{
    struct diagnosis *diagnosis = &evidence->diagnosis;

    if (diagnosis->rank_count > 0)
        qsort(diagnosis->ranks, diagnosis->rank_count, sizeof *diagnosis->ranks, compare_uint32);
    return ranks_text(evidence->arena, diagnosis->ranks, diagnosis->rank_count);
}
