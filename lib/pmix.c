/* The courier for programs without MPI. PMIx is loaded at run time, and its calls may block, so they are errands. */
#include "core/util/os/worker.h"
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
} pmix;

static pmix_proc_t self;
static atomic_bool running;
static atomic_int blocked_calls;

static bool load(int flags)
{
    void *library = dlopen("libpmix.so.2", RTLD_NOW | flags);

    return library && (pmix.initialized = dlsym(library, "PMIx_Initialized")) &&
           (pmix.init = dlsym(library, "PMIx_Init")) && (pmix.finalize = dlsym(library, "PMIx_Finalize")) &&
           (pmix.put = dlsym(library, "PMIx_Put")) && (pmix.commit = dlsym(library, "PMIx_Commit")) &&
           (pmix.get = dlsym(library, "PMIx_Get"));
}

/* The caller frees the value, and what it points to. */
static pmix_value_t *get(const pmix_proc_t *own, pmix_rank_t rank, const char *key, const char *directive)
{
    pmix_info_t info = {.value = {.type = PMIX_BOOL, .data.flag = true}};
    pmix_proc_t proc = *own;
    pmix_value_t *value = NULL;

    proc.rank = rank;
    string_copy(info.key, sizeof info.key, directive ? directive : "");
    return pmix.get(&proc, key, directive ? &info : NULL, directive != NULL, &value) == PMIX_SUCCESS ? value : NULL;
}

/* An MPI has often started PMIx already, and starting it again only counts a reference. */
bool pmix_node_of(int job_rank, char *name, size_t size)
{
    pmix_proc_t own;

    if (!load(RTLD_NOLOAD) || !pmix.initialized() || pmix.init(&own, NULL, 0) != PMIX_SUCCESS)
        return false;
    pmix_value_t *value = get(&own, (pmix_rank_t)job_rank, PMIX_HOSTNAME, PMIX_OPTIONAL);
    const bool found = value && value->type == PMIX_STRING;
    if (found) {
        string_copy(name, size, value->data.string);
        free(value->data.string);
    }
    free(value);
    pmix.finalize(NULL, 0);
    return found;
}

/* A launcher takes a process that ends without this for one that crashed. */
static void finalize(void)
{
    if (blocked_calls == 0)
        pmix.finalize(NULL, 0);
}

struct call {
    struct worker *worker;
    bool succeeded;
    int size;
    char key[32];
    char bytes[1024];
    size_t length;
};

static void start_pmix(void *context, const struct worker *worker)
{
    struct call *call = context;

    (void)worker;

    if (!running && pmix.init(&self, NULL, 0) == PMIX_SUCCESS) {
        running = true;
        atexit(finalize);
    }
    pmix_value_t *size = running ? get(&self, PMIX_RANK_WILDCARD, PMIX_JOB_SIZE, NULL) : NULL;
    call->succeeded = size && size->type == PMIX_UINT32;
    call->size = call->succeeded ? (int)size->data.uint32 : 0;
    free(size);
}

/* No fence, which would wait for every rank. A copy of rank 0's data from an earlier bootstrap has to be renewed. */
static void carry(void *context, const struct worker *worker)
{
    enum { RETRY_US = 10000 };
    struct call *call = context;
    pmix_value_t own = {.type = PMIX_BYTE_OBJECT, .data.bo = {call->bytes, call->length}};

    blocked_calls++;
    if (self.rank == 0)
        call->succeeded = pmix.put(PMIX_GLOBAL, call->key, &own) == PMIX_SUCCESS && pmix.commit() == PMIX_SUCCESS;
    for (const char *directive = NULL; self.rank != 0 && !call->succeeded && !worker->abandoned;
         directive = "pmix.get.refresh") {
        pmix_value_t *value = get(&self, 0, call->key, directive);

        call->succeeded = value && value->type == PMIX_BYTE_OBJECT && value->data.bo.size == call->length;
        if (call->succeeded) {
            memcpy(call->bytes, value->data.bo.bytes, call->length);
            free(value->data.bo.bytes);
        } else {
            usleep(RETRY_US);
        }
        free(value);
    }
    blocked_calls--;
}

static void release_call(struct call *call)
{
    if (call && call->worker)
        worker_release(call->worker);
    else
        free(call);
}

struct delivery {
    struct call *call;
    void *bytes;
};

static int start_delivery(void *context, void *bytes, size_t size)
{
    static atomic_uint bootstraps;
    struct delivery *delivery = context;

    if (size > sizeof delivery->call->bytes || !(delivery->call = calloc(1, sizeof *delivery->call)))
        return -1;
    delivery->bytes = bytes;
    delivery->call->length = size;
    memcpy(delivery->call->bytes, bytes, size);
    string_append(delivery->call->key, sizeof delivery->call->key, "commtune.%u", bootstraps++);
    return (delivery->call->worker = worker_start(carry, free, delivery->call)) ? 0 : -1;
}

static int poll_delivery(void *context)
{
    const struct delivery *delivery = context;

    if (!delivery->call || !delivery->call->worker)
        return -1;
    if (!delivery->call->worker->done)
        return 0;
    memcpy(delivery->bytes, delivery->call->bytes, delivery->call->length);
    return delivery->call->succeeded ? 1 : -1;
}

static bool find_job(const commtune_options *options, commtune_courier *courier, commtune_error *error)
{
    struct settings settings;

    if (!read_settings(options, &settings, error))
        return false;
    if (!getenv("PMIX_RANK"))
        return REFUSE(error, COMMTUNE_UNAVAILABLE,
                      "there is no PMIx server: start the program with srun --mpi=pmix, or with mpirun");
    if (!load(RTLD_GLOBAL))
        return REFUSE(error, COMMTUNE_UNAVAILABLE, "there is no PMIx library (%s)", dlerror());

    struct call *call = calloc(1, sizeof *call);
    const bool found = call && (call->worker = worker_start(start_pmix, free, call)) &&
                       worker_wait(call->worker, now_ms() + settings.timeout_ms) && call->succeeded;
    if (found) {
        courier->rank = (int)self.rank;
        courier->size = call->size;
    }
    release_call(call);
    return found || REFUSE(error, COMMTUNE_FAILED, "the PMIx server does not answer");
}

commtune_status commtune_init_pmix(const commtune_options *options, commtune_comm *comm, commtune_error *error)
{
    struct delivery delivery = {0};
    commtune_courier courier = {.context = &delivery, .start = start_delivery, .poll = poll_delivery};
    commtune_error unwanted;

    error = error ? error : &unwanted;
    if (comm)
        *comm = (commtune_comm){0};
    if (find_job(options, &courier, error))
        commtune_init_courier(&courier, options, comm, error);
    release_call(delivery.call);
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
