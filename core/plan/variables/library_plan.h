/* One library's view of the step: what it would use on each node, and whether that works. */
#pragma once

#include "core/libraries/library.h"
#include "core/plan/planner.h"

enum role {
    ROLE_IDLE, /* the library is kept off TCP, or configured in a way that comm-tune does not read */
    ROLE_UNSET,
    ROLE_EXCLUSION,
    ROLE_INCLUSION,
};

struct node_view {
    enum role role;
    const struct setting *setting;
    struct selection selection;
    const enum preference *preferences; /* by interface, once they are set */
    struct assignments preference_variables;
};

struct library_plan {
    struct planner *planner;
    const struct library *library;
    struct node_view *nodes;
    enum presence *partitioned;      /* by network; found out at most once */
    enum presence *second_addresses; /* likewise */
    uint8_t given_family;            /* by the job's own setting */
    uint8_t family;                  /* the one that the library is to be restricted to, if any */
    struct network_set chosen;       /* the best networks that the library can use */
    bool selects_failed;             /* left to itself, it would use an interface that did not pass on some node */
};

enum health { HEALTH_UNUSED, HEALTH_GOOD, HEALTH_UNSURE, HEALTH_SECOND_ADDRESS, HEALTH_BAD };

/* Of an interface, as the library would use it when restricted to `family`. `failed` is the endpoint that failed. */
enum health interface_health(const struct library_plan *library_plan, size_t node, size_t interface, uint8_t family,
                             size_t *failed);

/* Whether an interface is on a working network that is no slower than the chosen ones. */
bool interface_is_fast(const struct library_plan *library_plan, size_t node, size_t interface);

struct library_plan view_library(struct planner *planner, const struct library *library);

/* Whether the library, left to itself on some node, would fail or be slower. */
bool own_choice_is_worse(const struct library_plan *library_plan);

/* Adds a finding for each explicit setting that selects something that failed its probes. */
void check_explicit_settings(struct library_plan *library_plan);

/* second_address.c. The last returns whether it found that the library has no interface left. */
bool fails_on_second_address(const struct library_plan *library_plan, size_t node, size_t interface);
bool leads_to_second_address(const struct library_plan *library_plan, size_t node, size_t interface);
bool check_second_addresses(const struct library_plan *library_plan);

/* untuned.c: for `check`, what the library would meet in a job that comm-tune does not tune. */
void explain_untuned_job(const struct library_plan *library_plan);
