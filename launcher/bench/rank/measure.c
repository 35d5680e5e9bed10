/* Times each size of each collective, and checks every value that it gives. */
#include "launcher/bench/rank/rank.h"

#include "core/util/clock.h"

#include <inttypes.h>

/* Rank r sends (r + i) % PERIOD + 1 at index i: whole numbers whose sums a float holds exactly, in any order. */
enum { PERIOD = 251, BLOCK = 1024 * PERIOD, ALIGNMENT = 16 / sizeof(float) };

struct bench_rank {
    const struct backend *backend;
    const struct workload *workload;
    char *in, *out;
    float *sent, *sums, *zeros, *fetched; /* a block each, and a period more */
};

/* Where one operation reads and writes. Counts are in floats. */
struct operation {
    enum collective collective;
    bool in_place;
    size_t count, in_count, out_count;
    char *in, *out;
};

static void fill(const struct bench_rank *rank, char *to, size_t count, const float *pattern, size_t phase)
{
    for (size_t at = 0; at < count; at += BLOCK)
        rank->backend->put(to + at * sizeof(float), pattern + phase % PERIOD,
                           SMALLER(count - at, BLOCK) * sizeof(float));
}

static uint64_t count_mismatches(const struct bench_rank *rank, const char *from, size_t count, const float *pattern,
                                 size_t phase)
{
    uint64_t wrong = 0;

    for (size_t at = 0; at < count; at += BLOCK) {
        const size_t length = SMALLER(count - at, BLOCK);

        rank->backend->get(rank->fetched, from + at * sizeof(float), length * sizeof(float));
        for (size_t i = 0; i < length; i++)
            wrong += rank->fetched[i] != pattern[phase % PERIOD + i];
    }
    return wrong;
}

static uint64_t count_wrong(const struct bench_rank *rank, const struct operation *operation)
{
    const size_t count = operation->count, own_part = (size_t)rank->backend->rank * count;
    uint64_t wrong = 0;

    if (operation->collective == BROADCAST)
        return count_mismatches(rank, operation->out, count, rank->sent, 0);
    if (operation->collective == ALL_REDUCE || operation->collective == REDUCE_SCATTER)
        return count_mismatches(rank, operation->out, count, rank->sums,
                                operation->collective == ALL_REDUCE ? 0 : own_part);
    for (size_t sender = 0; sender < (size_t)rank->backend->size; sender++)
        wrong += count_mismatches(rank, operation->out + sender * count * sizeof(float), count, rank->sent,
                                  sender + (operation->collective == ALL_TO_ALL ? own_part : 0));
    return wrong;
}

/* Whether each rank has its own part of the buffer, so that a row's count is of one part. */
static bool collective_has_parts(enum collective collective)
{
    return collective != ALL_REDUCE && collective != BROADCAST;
}

static struct operation lay_out(const struct bench_rank *rank, enum collective collective, size_t count, bool in_place)
{
    const size_t whole = collective_has_parts(collective) ? count * (size_t)rank->backend->size : count;
    const size_t own_part = (size_t)rank->backend->rank * count * sizeof(float);
    struct operation operation = {collective,
                                  in_place,
                                  count,
                                  collective == ALL_GATHER ? count : whole,
                                  collective == REDUCE_SCATTER ? count : whole,
                                  in_place ? rank->out : rank->in,
                                  rank->out};

    if (in_place && collective == ALL_GATHER)
        operation.in += own_part;
    if (in_place && collective == REDUCE_SCATTER && !rank->backend->scatters_to_start)
        operation.out += own_part;
    return operation;
}

static void repeat(const struct backend *backend, const struct operation *operation, uint32_t times)
{
    while (times-- > 0)
        backend->start(operation->collective, operation->in, operation->out, operation->count, operation->in_place);
    if (backend->finish)
        backend->finish();
}

/* NCCL leaves the result of an all-to-all in place undefined. */
static struct timing time_operation(const struct bench_rank *rank, const struct operation *operation)
{
    const struct backend *backend = rank->backend;

    fill(rank, operation->out, operation->out_count, rank->zeros, 0);
    fill(rank, operation->in, operation->in_count, rank->sent, (size_t)backend->rank);
    repeat(backend, operation, 1);
    const uint64_t wrong =
        operation->in_place && operation->collective == ALL_TO_ALL ? 0 : count_wrong(rank, operation);

    repeat(backend, operation, rank->workload->warm_ups);
    /* This is also the barrier before the timing. */
    const double all_wrong = backend->combine((double)wrong, false);
    const int64_t started = now_ns();
    repeat(backend, operation, rank->workload->iterations);
    const double ns = (double)(now_ns() - started) / rank->workload->iterations;

    return (struct timing){(uint64_t)(backend->combine(ns, false) / backend->size) + 1, (uint64_t)all_wrong};
}

static void measure_collective(const struct bench_rank *rank, enum collective collective, uint64_t first_size,
                               uint64_t last_size)
{
    enum { SLOW_NS = 250000000 };
    const struct workload *workload = rank->workload;
    const size_t parts = collective_has_parts(collective) ? (size_t)rank->backend->size : 1;

    for (uint64_t size = first_size; size <= last_size; size *= workload->factor) {
        const size_t share = size / sizeof(float) / parts, count = parts > 1 ? share - share % ALIGNMENT : share;
        const struct operation out_of_place = lay_out(rank, collective, count, false),
                               in_place = lay_out(rank, collective, count, true);
        struct row row = {collective, count * parts * sizeof(float), count};

        if (count == 0)
            continue;
        row.out_of_place = time_operation(rank, &out_of_place);
        if (!workload->skips_in_place)
            row.in_place = time_operation(rank, &in_place);
        if (rank->backend->rank == 0)
            send_to_bench("row", NULL, record_to_json(row_fields, &row));
        if (workload->ends_when_slow && row.out_of_place.ns * workload->iterations > SLOW_NS)
            break;
    }
}

static void make_patterns(struct arena *arena, struct bench_rank *rank)
{
    float **const blocks[] = {&rank->sent, &rank->sums, &rank->zeros, &rank->fetched};

    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        *blocks[i] = ARENA_NEW(arena, float, BLOCK + PERIOD);
    for (size_t i = 0; i < BLOCK + PERIOD; i++)
        rank->sent[i] = (float)(i % PERIOD + 1);
    for (size_t i = 0; i < BLOCK + PERIOD; i++) {
        for (size_t sender = 0; i < PERIOD && sender < (size_t)rank->backend->size; sender++)
            rank->sums[i] += rank->sent[(sender + i) % PERIOD];
        rank->sums[i] = rank->sums[i % PERIOD];
    }
}

void measure_workload(struct arena *arena, const struct backend *backend, const struct workload *workload)
{
    /* Two buffers, and as much again for the library's own. */
    const uint64_t own_room = SMALLER(backend->free_bytes / 4, backend->max_elements * sizeof(float));
    const uint64_t room = (uint64_t)backend->combine((double)own_room, true);
    struct bench_rank rank = {backend, workload};
    uint64_t first = workload->first_size;

    while (first > room)
        first /= 2;
    uint64_t last = first;
    while (first > 0 && last * workload->factor <= SMALLER(workload->last_size, room) && first == workload->first_size)
        last *= workload->factor;
    if (first == 0)
        rank_fail("there is no free memory");
    if (backend->rank == 0 &&
        (first < workload->first_size || (!workload->ends_when_slow && last * workload->factor <= workload->last_size)))
        send_to_bench("note", arena_format(arena, "sizes were cut at %" PRIu64 " bytes to fit the ranks' memory", last),
                      NULL);
    rank.in = backend->allocate(last);
    rank.out = backend->allocate(last);
    make_patterns(arena, &rank);
    for (enum collective collective = 0; collective < COLLECTIVES; collective++)
        if (workload->collectives >> collective & 1)
            measure_collective(&rank, collective, first, last);
}
