#include "lib/library.h"

#include "core/util/os/environment.h"
#include "core/util/string.h"

#include <stdarg.h>
#include <stdio.h>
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

void blame_rank(commtune_error *error, int rank, const char *node)
{
    set_error(error, error->status, "rank %d on %s: %s", rank, *node ? node : "an unknown node", error->message);
    error->rank = rank;
    string_copy(error->node, sizeof error->node, node);
}

/* A program passes the struct of the release that it was built with. Members that it lacks keep their defaults. */
static bool copy_options(const commtune_options *given, commtune_options *options)
{
    const size_t first_released_size = offsetof(commtune_options, nccl_config) + sizeof given->nccl_config;

    if (given->size < first_released_size)
        return false;
    memcpy(options, given, SMALLER(given->size, sizeof *options));
    return true;
}

bool read_settings(const commtune_options *options, struct settings *settings, commtune_error *error)
{
    enum { DEFAULT_SECONDS = 120, MOST_SECONDS = 86400 };
    commtune_options known = COMMTUNE_OPTIONS_INIT;
    const char *variable = environment_get(&process_environment, "COMM_TUNE_BOOT_TIMEOUT");
    uint64_t seconds = DEFAULT_SECONDS;

    if (options && !copy_options(options, &known))
        return REFUSE(error, COMMTUNE_BAD_ARGUMENT, "the options must start from COMMTUNE_OPTIONS_INIT");
    if (!(known.timeout_seconds >= 0 && known.timeout_seconds <= MOST_SECONDS))
        return REFUSE(error, COMMTUNE_BAD_ARGUMENT, "timeout_seconds must be from 0 to %d", MOST_SECONDS);
    if (!is_empty(variable) && (!parse_number(variable, MOST_SECONDS, &seconds) || seconds == 0))
        return REFUSE(error, COMMTUNE_BAD_ARGUMENT, "COMM_TUNE_BOOT_TIMEOUT must be whole seconds from 1 to %d",
                      MOST_SECONDS);
    *settings =
        (struct settings){known.timeout_seconds > 0 ? (int64_t)(known.timeout_seconds * 1000) : (int64_t)seconds * 1000,
                          known.device, known.nccl_config};
    return true;
}
