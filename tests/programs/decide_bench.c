/* Prints the milliseconds that the decide stage takes for a constructed step: decide_bench NODES */
#include "tests/unit/fixture.h"

#include "core/base/clock.h"

#include <stdio.h>
#include <stdlib.h>

enum { RAILS = 8 };

int main(int argc, char **argv)
{
    struct step *step = new_step(argc > 1 ? strtoul(argv[1], NULL, 10) : 2, "on");

    add_address(step, EVERY, "eth0", "fd00:ff::#/64", 25000);
    for (int rail = 0; rail < RAILS; rail++) {
        const char *device = arena_format(&arena, "mlx5_%d", rail);

        add_address(step, EVERY, arena_format(&arena, "ib%d", rail), arena_format(&arena, "fd00:%d::#/64", rail),
                    400000);
        for (struct node *node = step->nodes; node < step->nodes + step->node_count; node++)
            *ARENA_PUSH(&arena, node->survey.rdma.ports, node->survey.rdma.port_count) =
                (struct rdma_port){device, 1, "ACTIVE", LINK_INFINIBAND, 400000, 4096};
    }

    const int64_t start = now_us();
    const struct plan plan = plan_for(step);
    printf("%.3f\n", (double)(now_us() - start) / 1000);
    return plan.rail_count != RAILS || plan.outcome != OUTCOME_PLAN;
}
