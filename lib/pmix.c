/* The PMIx bootstrap transport. PMIx is loaded at run time. Its calls may block, so workers make them. */
#include "lib/library.h"

#ifdef HAVE_PMIX

#include "core/util/clock.h"
#include "core/util/string.h"

#include <dlfcn.h>
#include <pmix.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static struct {
    __typeof__(PMIx_Initialized) *initialized;
    __typeof__(PMIx_Init) *init;
    __typeof__(PMIx_Finalize) *finalize;
    __typeof__(PMIx_Put) *put;
    __typeof__(PMIx_Commit) *commit;
    __typeof__(PMIx_Get) *get;
    __typeof__(PMIx_Error_string) *error_string;
} pmix;

static pmix_proc_t self;
static atomic_bool running;
static atomic_int job_size;
static atomic_int blocked_calls;

static bool load(int flags)
{
    void *library = dlopen("libpmix.so.2", RTLD_NOW | flags);

    return library && (pmix.initialized = dlsym(library, "PMIx_Initialized")) &&
           (pmix.init = dlsym(library, "PMIx_Init")) && (pmix.finalize = dlsym(library, "PMIx_Finalize")) &&
           (pmix.put = dlsym(library, "PMIx_Put")) && (pmix.commit = dlsym(library, "PMIx_Commit")) &&
           (pmix.get = dlsym(library, "PMIx_Get")) && (pmix.error_string = dlsym(library, "PMIx_Error_string"));
}

/* The caller frees the value, and what it points to. */
static pmix_status_t get(pmix_proc_t proc, pmix_rank_t rank, const char *key, const char *directive,
                         pmix_value_t **value)
{
    pmix_info_t info = {.value = {.type = PMIX_BOOL, .data.flag = true}};

    proc.rank = rank;
    string_copy(info.key, sizeof info.key, directive ? directive : "");
    return pmix.get(&proc, key, directive ? &info : NULL, directive != NULL, value);
}

/* An MPI has often started PMIx already, and starting it again only counts a reference. */
bool pmix_node_of(int job_rank, char *name, size_t size)
{
    pmix_value_t *value = NULL;
    pmix_proc_t own;

    if (!load(RTLD_NOLOAD) || !pmix.initialized() || pmix.init(&own, NULL, 0) != PMIX_SUCCESS)
        return false;
    const bool found = get(own, (pmix_rank_t)job_rank, PMIX_HOSTNAME, PMIX_OPTIONAL, &value) == PMIX_SUCCESS &&
                       value->type == PMIX_STRING;
    if (found) {
        string_copy(name, size, value->data.string);
        free(value->data.string);
    }
    free(value);
    pmix.finalize(NULL, 0);
    return found;
}

/* A launcher treats a process that exits without PMIx_Finalize as crashed. */
static void finalize(void)
{
    if (blocked_calls == 0)
        pmix.finalize(NULL, 0);
}

/* A worker's context. */
struct call {
    pmix_status_t status;
    char key[32];
    char bytes[1024];
    size_t length;
};

static void start_pmix(void *context, const struct worker *worker)
{
    struct call *call = context;
    pmix_value_t *size = NULL;

    (void)worker;
    if (!running && (call->status = pmix.init(&self, NULL, 0)) == PMIX_SUCCESS) {
        running = true;
        atexit(finalize);
    }
    if (running && (call->status = get(self, PMIX_RANK_WILDCARD, PMIX_JOB_SIZE, NULL, &size)) == PMIX_SUCCESS)
        job_size = size->type == PMIX_UINT32 ? (int)size->data.uint32 : 0;
    free(size);
}

/* No fence, which would wait for every rank. Data cached from an earlier bootstrap has to be refreshed. */
static void put_or_get(void *context, const struct worker *worker)
{
    enum { RETRY_US = 10000 };
    struct call *call = context;
    pmix_value_t own = {.type = PMIX_BYTE_OBJECT, .data.bo = {call->bytes, call->length}};

    blocked_calls++;
    if (self.rank == 0 && (call->status = pmix.put(PMIX_GLOBAL, call->key, &own)) == PMIX_SUCCESS)
        call->status = pmix.commit();
    for (const char *directive = NULL; self.rank != 0 && call->status != PMIX_SUCCESS && !worker->abandoned;
         directive = "pmix.get.refresh") {
        pmix_value_t *value = NULL;

        if (get(self, 0, call->key, directive, &value) == PMIX_SUCCESS && value->type == PMIX_BYTE_OBJECT &&
            value->data.bo.size == call->length) {
            memcpy(call->bytes, value->data.bo.bytes, call->length);
            free(value->data.bo.bytes);
            call->status = PMIX_SUCCESS;
        } else {
            usleep(RETRY_US);
        }
        free(value);
    }
    blocked_calls--;
}

struct transfer {
    struct worker *worker;
    void *bytes;
};

static int start_transfer(void *context, void *bytes, size_t size)
{
    static atomic_uint bootstraps;
    struct transfer *transfer = context;
    struct call call = {.status = PMIX_ERROR, .length = SMALLER(size, sizeof call.bytes)};

    transfer->bytes = bytes;
    memcpy(call.bytes, bytes, call.length);
    string_append(call.key, sizeof call.key, "commtune.%u", bootstraps++);
    if (call.length == size)
        transfer->worker = start_worker(put_or_get, free, &call, sizeof call, &(commtune_error){0});
    return transfer->worker ? 0 : -1;
}

static int poll_transfer(void *context)
{
    const struct transfer *transfer = context;

    if (!transfer->worker || !transfer->worker->done)
        return transfer->worker ? 0 : -1;
    const struct call *call = transfer->worker->context;
    memcpy(transfer->bytes, call->bytes, call->length);
    return call->status == PMIX_SUCCESS ? 1 : -1;
}

static bool connect_to_pmix(const commtune_options *options, commtune_error *error)
{
    struct settings settings;

    if (!read_settings(options, &settings, error))
        return false;
    if (!getenv("PMIX_RANK"))
        return FAIL_WITH(error, COMMTUNE_UNAVAILABLE,
                         "there is no PMIx server: start the program with srun --mpi=pmix, or with mpirun");
    if (!load(RTLD_GLOBAL))
        return FAIL_WITH(error, COMMTUNE_UNAVAILABLE, "there is no PMIx library (dlopen failed: %s)", dlerror());
    struct worker *worker = start_worker(start_pmix, free, &(struct call){0}, sizeof(struct call), error);
    if (!worker)
        return false;
    const bool done = worker_wait(worker, now_ms() + settings.timeout_ms);
    const pmix_status_t status = done ? ((const struct call *)worker->context)->status : PMIX_ERR_TIMEOUT;
    worker_release(worker);
    return status == PMIX_SUCCESS || FAIL_WITH(error, COMMTUNE_FAILED, "%s failed: %s (%d)",
                                               running ? "PMIx_Get" : "PMIx_Init", pmix.error_string(status), status);
}

commtune_status commtune_init_pmix(const commtune_options *options, commtune_comm *comm, commtune_error *error)
{
    struct transfer transfer = {0};
    commtune_error ignored;

    error = error ? error : &ignored;
    if (comm)
        *comm = (commtune_comm){0};
    if (connect_to_pmix(options, error))
        commtune_init_transport(
            &(commtune_bootstrap_transport){(int)self.rank, job_size, &transfer, start_transfer, poll_transfer},
            options, comm, error);
    if (transfer.worker)
        worker_release(transfer.worker);
    return error->status;
}

#else

bool pmix_node_of(int job_rank, char *name, size_t size)
{
    (void)job_rank, (void)name, (void)size;
    return false;
}

commtune_status commtune_init_pmix(const commtune_options *options, commtune_comm *comm, commtune_error *error)
{
    (void)options, (void)comm;
    if (error)
        set_error(error, COMMTUNE_UNAVAILABLE, "libcommtune was built without PMIx's headers");
    return COMMTUNE_UNAVAILABLE;
}

#endif
