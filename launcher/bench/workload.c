#include "launcher/bench/workload.h"

const struct field workload_fields[] = {
    FIELDS(struct workload, collectives, backend, first_size, last_size, factor),
    FIELDS(struct workload, gpus_per_task, iterations, warm_ups, ends_when_slow, skips_in_place),
    END_OF_FIELDS,
};

static const struct field timing_fields[] = {FIELDS(struct timing, ns, wrong), END_OF_FIELDS};

const struct field row_fields[] = {
    FIELDS(struct row, collective, size, count),
    RECORD_FIELD(struct row, out_of_place, timing_fields),
    RECORD_FIELD(struct row, in_place, timing_fields),
    END_OF_FIELDS,
};

const char *const collective_names[] = {"all-reduce", "all-gather", "reduce-scatter", "broadcast", "all-to-all"};

double algorithm_bandwidth(const struct row *row, const struct timing *timing)
{
    return timing->ns ? (double)row->size / (double)timing->ns : 0;
}

double bus_bandwidth(const struct row *row, const struct timing *timing, uint32_t ranks)
{
    const double others = (double)(ranks - 1) / ranks;

    return algorithm_bandwidth(row, timing) * (row->collective == BROADCAST    ? 1
                                               : row->collective == ALL_REDUCE ? 2 * others
                                                                               : others);
}
