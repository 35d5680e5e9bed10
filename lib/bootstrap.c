/* The library's entry points, except the one for PMIx. */
#include "lib/bootstrap.h"

#include "core/util/clock.h"
#include "core/util/os/environment.h"
#include "core/util/os/file.h"
#include "core/util/string.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int64_t result_margin(const struct bootstrap *bootstrap)
{
    return SMALLER(bootstrap->settings.timeout_ms / 10, 1000);
}

/* The identity by which NCCL tells hosts apart. */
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

struct message own_status(const struct bootstrap *bootstrap, enum message_kind kind)
{
    const struct gpu_work *work = bootstrap->worker && bootstrap->worker->done ? bootstrap->worker->context : NULL;
    struct message message = {.kind = kind, .rank = bootstrap->transport ? bootstrap->transport->rank : 0};

    own_node_name(message.node, sizeof message.node);
    host_identity(message.host, sizeof message.host);
    if (kind == MESSAGE_HELLO)
        return message;
    message.error = work ? work->error : *bootstrap->error;
    if (work) {
        memcpy(message.uuid, work->gpus[0].uuid, sizeof message.uuid);
        memcpy(message.pci, work->gpus[0].pci, sizeof message.pci);
    } else if (bootstrap->worker) {
        set_error(&message.error, COMMTUNE_TIMEOUT, "%s",
                  kind == MESSAGE_GPU_READY ? "CUDA did not start in time"
                                            : "NCCL did not connect in time; is its network down?");
    }
    return message;
}

static struct message local_end_phase(struct bootstrap *bootstrap, enum message_kind kind)
{
    if (bootstrap->worker)
        worker_wait(bootstrap->worker, bootstrap->deadline);
    struct message result = own_status(bootstrap, kind);
    if (kind != MESSAGE_GPU_READY || result.error.status != COMMTUNE_OK || !bootstrap->worker)
        return result;
    const int count = ((const struct gpu_work *)bootstrap->worker->context)->count;
    if (count > bootstrap->capacity)
        set_error(&result.error, COMMTUNE_BAD_ARGUMENT, "there are %d GPUs, and room for %d", count,
                  bootstrap->capacity);
    else
        NCCL(&result.error, ncclGetUniqueId, &result.id);
    return result;
}

/* Returns the number of communicators, or 0 with the error set. */
static int run_phases(struct bootstrap *bootstrap, const commtune_options *options, commtune_comm *comms,
                      struct message (*end_phase)(struct bootstrap *, enum message_kind))
{
    const commtune_bootstrap_transport *transport = bootstrap->transport;
    const struct settings *settings = &bootstrap->settings;
    commtune_error *error = bootstrap->error;

    if (!read_settings(options, &bootstrap->settings, error) ||
        !(bootstrap->worker = start_opening_gpus(transport ? LARGER(settings->device, -1) : EVERY_DEVICE, error)))
        return 0;
    bootstrap->deadline = now_ms() + settings->timeout_ms;
    struct message result = end_phase(bootstrap, MESSAGE_GPU_READY);
    if (result.error.status == COMMTUNE_OK) {
        struct gpu_work opened = *(const struct gpu_work *)bootstrap->worker->context;

        worker_release(bootstrap->worker);
        opened.id = result.id;
        bootstrap->deadline = now_ms() + settings->timeout_ms;
        bootstrap->worker = start_comm_init(opened, transport ? transport->rank : 0,
                                            transport ? transport->size : opened.count, settings->nccl_config, error);
        result = end_phase(bootstrap, MESSAGE_COMM_READY);
    }
    *error = result.error.status == COMMTUNE_OK ? (commtune_error){.rank = -1} : result.error;
    if (!bootstrap->worker)
        return 0;
    struct gpu_work *work = bootstrap->worker->context;
    const int count = error->status == COMMTUNE_OK ? work->count : 0;
    for (int i = 0; i < count; i++)
        comms[i] = work->gpus[i].comm;
    if ((work->claimed = count > 0))
        cuda.cuCtxSetCurrent(work->gpus[0].context);
    worker_release(bootstrap->worker);
    return count;
}

commtune_status commtune_init_transport(const commtune_bootstrap_transport *transport, const commtune_options *options,
                                        commtune_comm *comm, commtune_error *error)
{
    struct bootstrap bootstrap = {.transport = transport, .error = error ? error : &(commtune_error){0}, .fd = -1};

    if (!comm || !transport || !transport->start || !transport->poll || transport->rank < 0 ||
        transport->rank >= transport->size) {
        set_error(bootstrap.error, COMMTUNE_BAD_ARGUMENT,
                  "comm is NULL, or the MPI communicator or transport is invalid");
    } else {
        *comm = (commtune_comm){0};
        run_phases(&bootstrap, options, comm, transport->rank == 0 ? root_end_phase : non_root_end_phase);
    }
    root_sockets_close(&bootstrap.server);
    close_fd(&bootstrap.fd);
    return bootstrap.error->status;
}

commtune_status commtune_init_all(const commtune_options *options, commtune_comm *comms, int capacity, int *count,
                                  commtune_error *error)
{
    struct bootstrap bootstrap = {.error = error ? error : &(commtune_error){0}, .capacity = capacity};

    if (!comms || !count)
        set_error(bootstrap.error, COMMTUNE_BAD_ARGUMENT, "comms or count is NULL");
    else
        *count = run_phases(&bootstrap, options, comms, local_end_phase);
    return bootstrap.error->status;
}

void commtune_destroy(commtune_comm *comm)
{
    if (!comm || !comm->nccl)
        return;
    nccl.ncclCommDestroy(comm->nccl);
    cuda.cuStreamDestroy_v2(comm->stream);
    *comm = (commtune_comm){0};
}
