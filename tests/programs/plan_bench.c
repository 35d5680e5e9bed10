/*
 * Prints the milliseconds that the plan stage takes for a constructed step.
 *   plan_bench NODES             nodes with 8 RDMA rails
 *   plan_bench NODES ADDRESSES   nodes with that many addresses each, no two in one subnet
 */
#include "tests/unit/fixture.h"

#include "core/util/clock.h"

#include <stdio.h>
#include <stdlib.h>

static struct step *new_unrelated_step(size_t nodes, size_t addresses)
{
    struct step *step = new_step(nodes, "on");

    for (size_t i = 0; i < nodes * addresses; i++)
        add_address(step, i % nodes, arena_format(&arena, "e%zu", i),
                    arena_format(&arena, "10.%zu.%zu.1/24", i / 256, i % 256), 0);
    return step;
}

int main(int argc, char **argv)
{
    const size_t nodes = argc > 1 ? strtoul(argv[1], NULL, 10) : 2;
    const struct step *step = argc > 2 ? new_unrelated_step(nodes, strtoul(argv[2], NULL, 10)) : new_rail_step(nodes);
    const int64_t start = now_us();
    const struct plan plan = plan_for(step);
    printf("%.3f\n", (double)(now_us() - start) / 1000);
    return argc > 2 ? plan.outcome == OUTCOME_UNKNOWN : plan.rail_count != RAILS || plan.outcome != OUTCOME_PLAN;
}
