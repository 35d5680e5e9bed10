/* The work in progress that the parts of the decide stage share. */
#pragma once

#include "core/plan/plan.h"
#include "core/runtime/text.h"

/* The probes that missed one endpoint by one path, and the one of them that tells the most. */
struct failure_count {
    uint32_t missed;
    uint32_t from;
    enum result result;
};

struct endpoint_results {
    struct failure_count paths[PATHS];
};

struct planner {
    struct arena *arena;
    const struct step *step;
    const struct targets *targets;
    struct endpoint_results **results; /* by node, then by endpoint */
    size_t peer_count;                 /* of each node */
    struct finding *forbidden;
    struct plan plan;
};

/* Networks that are as good as each other. */
struct network_set {
    struct network **networks;
    size_t count;
};

/* decision.c */
const struct inventory *node_inventory(const struct planner *planner, size_t node);
struct finding *add_finding(struct planner *planner, enum finding_kind kind);
void blame(struct planner *planner, struct finding *finding, size_t node);
const char *blamed(struct planner *planner, const struct finding *finding);
struct variable *set_variable(struct planner *planner, size_t node, const char *name, const char *value,
                              const char *reason);
/* Only where the job has no setting of that name. */
void offer_variable(struct planner *planner, size_t node, const char *name, const char *value, const char *reason);

/* Blames a node in a finding that is made at the first call. */
struct finding *note_node(struct planner *planner, struct finding **finding, enum finding_kind kind, size_t node);

/* A finding on the nodes that a test picks, or NULL. `first` receives the first of them. */
typedef bool node_test(const struct step *step, const struct node *node);
struct finding *find_on_nodes(struct planner *planner, enum finding_kind kind, node_test *test,
                              const struct node **first);
/* srun's option for the blamed nodes. A list that had to be cut short would not do for that. */
const char *exclusion_of(struct planner *planner, const struct finding *finding);
void advise_exclusion(struct planner *planner, struct finding *finding);

/* One finding for all the settings that select what the site rules out. */
void note_forbidden(struct planner *planner, size_t node, const struct setting *setting, const char *name);

void extend_wait(struct planner *planner, uint32_t ms);
const char *describe_setting(struct planner *planner, const struct setting *setting);

/* proof.c */
void count_failures(struct planner *planner);
bool endpoint_passed(const struct planner *planner, size_t node, size_t endpoint, enum path path);
bool endpoint_was_reached(const struct planner *planner, size_t node, size_t endpoint); /* by any peer */
const char *describe_failure(struct planner *planner, size_t node, size_t endpoint, enum path path);

/* rank.c */
void judge_networks(struct planner *planner);
bool network_is_slower(const struct network *network, const struct network *than);
size_t network_interface(const struct planner *planner, const struct network *network, size_t node);
bool set_has_interface(const struct planner *planner, const struct network_set *set, size_t node, size_t interface);
struct network_set best_networks(struct planner *planner, const struct network_set *candidates);
const char *interface_names(struct planner *planner, const struct network_set *set, size_t node);

/* Each of these adds its findings and variables to the plan. */
void explain_no_network(struct planner *planner);
void explain_choice(struct planner *planner, const struct network_set *chosen);
void check_routes(struct planner *planner);
void set_interface_variables(struct planner *planner);
void plan_fabric(struct planner *planner);
void plan_hccl(struct planner *planner, const struct network_set *chosen);
void plan_profile(struct planner *planner);
void run_checks(struct planner *planner);
void plan_placement(struct planner *planner, const struct network_set *chosen);
void plan_torch(struct planner *planner, const struct network_set *chosen);
