#include "launcher/bench/workload.h"

const struct field workload_fields[] = {
    NUMBER_FIELD(struct workload, collectives),
    NUMBER_FIELD(struct workload, backend),
    NUMBER_FIELD(struct workload, first_size),
    NUMBER_FIELD(struct workload, last_size),
    NUMBER_FIELD(struct workload, factor),
    NUMBER_FIELD(struct workload, gpus_per_task),
    NUMBER_FIELD(struct workload, iterations),
    NUMBER_FIELD(struct workload, warm_ups),
    FLAG_FIELD(struct workload, ends_when_slow),
    FLAG_FIELD(struct workload, skips_in_place),
    END_OF_FIELDS,
};

static const struct field timing_fields[] = {NUMBER_FIELD(struct timing, ns), NUMBER_FIELD(struct timing, wrong),
                                             END_OF_FIELDS};

const struct field row_fields[] = {
    NUMBER_FIELD(struct row, collective),
    NUMBER_FIELD(struct row, size),
    NUMBER_FIELD(struct row, count),
    RECORD_FIELD(struct row, out_of_place, timing_fields),
    RECORD_FIELD(struct row, in_place, timing_fields),
    END_OF_FIELDS,
};

const char *const collective_names[] = {"all-reduce", "all-gather", "reduce-scatter", "broadcast", "all-to-all"};

bool collective_has_parts(enum collective collective)
{
    return collective != ALL_REDUCE && collective != BROADCAST;
}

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
