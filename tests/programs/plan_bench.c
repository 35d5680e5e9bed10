/* Prints the milliseconds that the decide stage takes for a constructed step: plan_bench NODES */
#include "tests/unit/fixture.h"

#include "core/util/clock.h"

#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    const struct step *step = new_rail_step(argc > 1 ? strtoul(argv[1], NULL, 10) : 2);
    const int64_t start = now_us();
    const struct plan plan = plan_for(step);
    printf("%.3f\n", (double)(now_us() - start) / 1000);
    return plan.rail_count != RAILS || plan.outcome != OUTCOME_PLAN;
}
