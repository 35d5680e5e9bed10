#include "lib/library.h"

#include "core/util/os/environment.h"
#include "core/util/string.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void set_error(commtune_error *error, commtune_status status, const char *format, ...)
{
    commtune_error next = {.status = status, .rank = -1};
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(next.message, sizeof next.message, format, arguments);
    va_end(arguments);
    *error = next;
}

void set_error_rank(commtune_error *error, int rank, const char *node)
{
    set_error(error, error->status, "rank %d on %s: %s", rank, *node ? node : "an unknown node", error->message);
    error->rank = rank;
    string_copy(error->node, sizeof error->node, node);
}

struct worker *start_worker(void (*work)(void *, const struct worker *), void (*discard)(void *), const void *context,
                            size_t size, commtune_error *error)
{
    void *copy = malloc(size);
    struct worker *worker = copy ? worker_start(work, discard, memcpy(copy, context, size)) : NULL;

    if (!worker) {
        set_error(error, COMMTUNE_FAILED, "%s failed: %s", copy ? "pthread_create" : "malloc", strerror(errno));
        free(copy);
    }
    return worker;
}

/* A program passes the struct of the release that it was built with. Members that it lacks keep their defaults. */
bool read_settings(const commtune_options *options, struct settings *settings, commtune_error *error)
{
    enum { DEFAULT_SECONDS = 120, MAX_SECONDS = 86400 };
    const size_t first_released_size = offsetof(commtune_options, nccl_config) + sizeof options->nccl_config;
    commtune_options known = COMMTUNE_OPTIONS_INIT;
    const char *variable = environment_get(&process_environment, "COMM_TUNE_BOOT_TIMEOUT");
    uint64_t seconds = DEFAULT_SECONDS;

    if (options && options->size < first_released_size)
        return FAIL_WITH(error, COMMTUNE_BAD_ARGUMENT, "the options must start from COMMTUNE_OPTIONS_INIT");
    if (options)
        memcpy(&known, options, SMALLER(options->size, sizeof known));
    if (!(known.timeout_seconds >= 0 && known.timeout_seconds <= MAX_SECONDS))
        return FAIL_WITH(error, COMMTUNE_BAD_ARGUMENT, "timeout_seconds must be from 0 to %d", MAX_SECONDS);
    if (!is_empty(variable) && (!parse_number(variable, MAX_SECONDS, &seconds) || seconds == 0))
        return FAIL_WITH(error, COMMTUNE_BAD_ARGUMENT, "COMM_TUNE_BOOT_TIMEOUT must be whole seconds from 1 to %d",
                         MAX_SECONDS);
    *settings =
        (struct settings){known.timeout_seconds > 0 ? (int64_t)(known.timeout_seconds * 1000) : (int64_t)seconds * 1000,
                          known.device, known.nccl_config};
    return true;
}
