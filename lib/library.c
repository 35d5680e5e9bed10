#include "lib/library.h"

#include "core/util/os/environment.h"
#include "core/util/string.h"

#include <stdarg.h>
#include <stdio.h>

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

bool read_settings(const commtune_options *options, struct settings *settings, commtune_error *error)
{
    enum { DEFAULT_SECONDS = 120, MOST_SECONDS = 86400 };
    static const commtune_options defaults = COMMTUNE_OPTIONS_INIT;
    const char *variable = environment_get(&process_environment, "COMM_TUNE_BOOT_TIMEOUT");
    uint64_t seconds = DEFAULT_SECONDS;

    options = options ? options : &defaults;
    if (options->size < sizeof *options)
        return REFUSE(error, COMMTUNE_BAD_ARGUMENT, "the options must start from COMMTUNE_OPTIONS_INIT");
    if (!(options->timeout_seconds >= 0 && options->timeout_seconds <= MOST_SECONDS))
        return REFUSE(error, COMMTUNE_BAD_ARGUMENT, "timeout_seconds must be from 0 to %d", MOST_SECONDS);
    if (!is_empty(variable) && (!parse_number(variable, MOST_SECONDS, &seconds) || seconds == 0))
        return REFUSE(error, COMMTUNE_BAD_ARGUMENT, "COMM_TUNE_BOOT_TIMEOUT must be whole seconds from 1 to %d",
                      MOST_SECONDS);
    *settings = (struct settings){options->timeout_seconds > 0 ? (int64_t)(options->timeout_seconds * 1000)
                                                               : (int64_t)seconds * 1000,
                                  options->device, options->nccl_config};
    return true;
}
