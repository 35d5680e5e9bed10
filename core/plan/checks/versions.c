/* Reports the nodes whose versions differ from those of the majority. */
#include "core/plan/checks/checks.h"

#include "core/util/string.h"

typedef const char *version_of(const struct node *node);

static const char *driver(const struct node *node)
{
    return node->resources.gpus > 0 ? node->resources.host.driver_version : NULL;
}

static const char *nccl(const struct node *node)
{
    return node->resources.gpus > 0 ? node->inventory.nccl_version : NULL;
}

static const char *plugin(const struct node *node)
{
    return node->resources.gpus == 0 ? NULL : node->inventory.nccl_plugin ? node->inventory.nccl_plugin : "none";
}

static const char *mpi(const struct node *node)
{
    return node->resources.host.mpi_version;
}

/* Boyer and Moore's vote, which finds the majority where there is one. A tie goes to the first node. */
static const char *usual_version(const struct step *step, version_of *version)
{
    const char *usual = NULL;
    size_t lead = 0;

    for (size_t node = 0; node < step->node_count; node++) {
        const char *own = version(&step->nodes[node]);

        if (own && lead == 0)
            usual = own;
        if (own)
            lead = streq(own, usual) ? lead + 1 : lead - 1;
    }
    return usual;
}

void check_versions(struct planner *planner)
{
    static const struct {
        const char *name;
        version_of *version;
    } parts[] = {{"GPU driver", driver}, {"NCCL", nccl}, {"NCCL network plugin", plugin}, {"MPI library", mpi}};
    const struct step *step = planner->step;

    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        const char *usual = usual_version(step, parts[i].version);
        struct finding *finding = NULL;

        for (size_t node = 0; node < step->node_count; node++) {
            const char *own = parts[i].version(&step->nodes[node]);

            if (own && !streq(own, usual))
                note_node(planner, &finding, FINDING_VERSION_MISMATCH, node,
                          FACT(VERSION_MISMATCH, .name = parts[i].name, .found = own, .wanted = usual));
        }
    }
}
