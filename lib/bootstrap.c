/* The library's entry points, but for PMIx. */
#include "lib/bootstrap.h"

#include "core/util/clock.h"
#include "core/util/os/environment.h"
#include "core/util/os/file.h"
#include "core/util/string.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int64_t verdict_margin(const struct bootstrap *bootstrap)
{
    return SMALLER(bootstrap->settings.timeout_ms / 10, 1000);
}

/* As NCCL tells hosts apart. */
static void host_identity(char *host, size_t size)
{
    char hostname[65] = "", boot[40];

    gethostname(hostname, sizeof hostname - 1);
    read_value(boot, sizeof boot, "/proc/sys/kernel/random/boot_id");
    if (is_empty(getenv("NCCL_HOSTID")))
        string_append(host, size, "%s/%s", hostname, boot);
    else
        string_copy(host, size, getenv("NCCL_HOSTID"));
}

struct note own_note(const struct bootstrap *bootstrap, enum note_kind kind)
{
    struct note note = {.kind = kind, .rank = bootstrap->courier->rank};

    own_node_name(note.node, sizeof note.node);
    host_identity(note.host, sizeof note.host);
    if (kind == NOTE_OPENED)
        note.error = opening_result(bootstrap->opening);
    if (kind == NOTE_OPENED && note.error.status == COMMTUNE_OK) {
        memcpy(note.uuid, bootstrap->opening->gpus[0].uuid, sizeof note.uuid);
        memcpy(note.pci, bootstrap->opening->gpus[0].pci, sizeof note.pci);
    }
    if (kind == NOTE_JOINED)
        note.error = bootstrap->joining ? joining_result(bootstrap->joining) : *bootstrap->error;
    return note;
}

static commtune_status finish(struct bootstrap *bootstrap, bool works, commtune_comm *comms)
{
    if (works) {
        claim_comms(bootstrap->joining, comms);
        *bootstrap->error = (commtune_error){.rank = -1};
    }
    if (bootstrap->joining)
        worker_release(bootstrap->joining->worker);
    if (bootstrap->opening)
        worker_release(bootstrap->opening->worker);
    return bootstrap->error->status;
}

commtune_status commtune_init_courier(const commtune_courier *courier, const commtune_options *options,
                                      commtune_comm *comm, commtune_error *error)
{
    commtune_error unwanted;
    struct bootstrap bootstrap = {.courier = courier, .error = error ? error : &unwanted};

    if (!comm || !courier || !courier->start || !courier->poll || courier->rank < 0 || courier->rank >= courier->size) {
        set_error(bootstrap.error, COMMTUNE_BAD_ARGUMENT,
                  "there is no place for the result, or no valid communicator or courier");
        return COMMTUNE_BAD_ARGUMENT;
    }
    *comm = (commtune_comm){0};
    if (!read_settings(options, &bootstrap.settings, bootstrap.error))
        return bootstrap.error->status;
    bootstrap.deadline = now_ms() + bootstrap.settings.timeout_ms;
    bootstrap.opening = start_opening(LARGER(bootstrap.settings.device, -1), bootstrap.error);
    return finish(&bootstrap, bootstrap.opening && (courier->rank == 0 ? bootstrap_root : bootstrap_other)(&bootstrap),
                  comm);
}

static bool bootstrap_alone(struct bootstrap *bootstrap, int capacity)
{
    commtune_error *error = bootstrap->error;
    struct nccl_id id;

    worker_wait(bootstrap->opening->worker, now_ms() + bootstrap->settings.timeout_ms);
    if ((*error = opening_result(bootstrap->opening)).status != COMMTUNE_OK)
        return false;
    const int count = bootstrap->opening->count;
    if (count > capacity)
        return REFUSE(error, COMMTUNE_BAD_ARGUMENT, "there are %d GPUs, and room for %d", count, capacity);
    if (!NCCL(error, ncclGetUniqueId, &id) ||
        !(bootstrap->joining =
              start_joining(bootstrap->opening, &id, 0, count, bootstrap->settings.nccl_config, error)))
        return false;
    worker_wait(bootstrap->joining->worker, now_ms() + bootstrap->settings.timeout_ms);
    return (*error = joining_result(bootstrap->joining)).status == COMMTUNE_OK;
}

commtune_status commtune_init_all(const commtune_options *options, commtune_comm *comms, int capacity, int *count,
                                  commtune_error *error)
{
    commtune_error unwanted;
    struct bootstrap bootstrap = {.error = error ? error : &unwanted};

    if (!comms || !count) {
        set_error(bootstrap.error, COMMTUNE_BAD_ARGUMENT, "there is no place for the result");
        return COMMTUNE_BAD_ARGUMENT;
    }
    const bool works = read_settings(options, &bootstrap.settings, bootstrap.error) &&
                       (bootstrap.opening = start_opening(EVERY_DEVICE, bootstrap.error)) &&
                       bootstrap_alone(&bootstrap, capacity);
    *count = works ? bootstrap.opening->count : 0;
    return finish(&bootstrap, works, comms);
}

void commtune_destroy(commtune_comm *comm)
{
    if (!comm || !comm->nccl)
        return;
    nccl.ncclCommDestroy(comm->nccl);
    cuda.cuStreamDestroy_v2(comm->stream);
    *comm = (commtune_comm){0};
}
