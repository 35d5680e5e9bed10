/* The work in progress that the parts of the decide stage share. */
#pragma once

#include "core/base/text.h"
#include "core/decide/decide.h"

/* The probes that missed one endpoint by one path, and the one of them that tells the most. */
struct tally {
    uint32_t missed;
    uint32_t from;
    enum result result;
};

struct endpoint_proof {
    struct tally paths[PATHS];
};

struct decision {
    struct arena *arena;
    const struct step *step;
    const struct map *map;
    struct endpoint_proof **proofs; /* by node, then by endpoint */
    size_t peer_count;              /* of each node */
    struct finding *forbidden;
    struct plan plan;
};

/* Networks that are as good as each other. */
struct class
{
    struct network **networks;
    size_t count;
};

/* decision.c */
const struct survey *node_survey(const struct decision *decision, size_t node);
struct finding *add_finding(struct decision *decision, enum finding_kind kind);
void blame(struct decision *decision, struct finding *finding, size_t node);
const char *blamed(struct decision *decision, const struct finding *finding);
struct variable *set_variable(struct decision *decision, size_t node, const char *name, const char *value,
                              const char *reason);
/* Only where the job has no setting of that name. */
void offer_variable(struct decision *decision, size_t node, const char *name, const char *value, const char *reason);

/* Blames a node in a finding that is made at the first call. */
struct finding *note_node(struct decision *decision, struct finding **finding, enum finding_kind kind, size_t node);

/* A finding on the nodes that a test picks, or NULL. `first` receives the first of them. */
typedef bool node_test(const struct step *step, const struct node *node);
struct finding *find_on_nodes(struct decision *decision, enum finding_kind kind, node_test *test,
                              const struct node **first);
/* srun's option for the blamed nodes. A list that had to be cut short would not do for that. */
const char *exclusion_of(struct decision *decision, const struct finding *finding);
void advise_exclusion(struct decision *decision, struct finding *finding);

/* One finding for all the settings that select what the site rules out. */
void note_forbidden(struct decision *decision, size_t node, const struct setting *setting, const char *name);

void be_patient(struct decision *decision, uint32_t ms);
const char *describe_setting(struct decision *decision, const struct setting *setting);

/* proof.c */
void weigh_evidence(struct decision *decision);
bool endpoint_passed(const struct decision *decision, size_t node, size_t endpoint, enum path path);
bool endpoint_was_reached(const struct decision *decision, size_t node, size_t endpoint); /* by any peer */
const char *describe_failure(struct decision *decision, size_t node, size_t endpoint, enum path path);

/* rank.c */
void judge_networks(struct decision *decision);
bool network_is_slower(const struct network *network, const struct network *than);
size_t network_interface(const struct decision *decision, const struct network *network, size_t node);
bool class_has_interface(const struct decision *decision, const struct class *class, size_t node, size_t interface);
struct class best_class(struct decision *decision, const struct class *candidates);
const char *class_names(struct decision *decision, const struct class *class, size_t node);

/* Each of these adds its findings and variables to the plan. */
void explain_no_network(struct decision *decision);
void explain_choice(struct decision *decision, const struct class *chosen);
void check_routes(struct decision *decision);
void steer_libraries(struct decision *decision);
void plan_fabric(struct decision *decision);
void plan_hccl(struct decision *decision, const struct class *chosen);
void plan_profile(struct decision *decision);
void run_checks(struct decision *decision);
void plan_placement(struct decision *decision, const struct class *chosen);
void plan_torch(struct decision *decision, const struct class *chosen);
