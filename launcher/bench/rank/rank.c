#include "launcher/bench/rank/rank.h"

#include "core/rpc/channel.h"
#include "core/runtime/text.h"
#include "core/util/os/environment.h"
#include "core/util/os/file.h"

#include <dlfcn.h>
#include <stdarg.h>
#include <string.h>
#include <unistd.h>

void send_to_bench(const char *type, const char *text, json_t *body)
{
    struct arena arena = {0};
    json_t *message = message_new(type, body);
    json_object_set_new(message, "text", json_text(text ? arena_format(&arena, "%.*s", MAX_MESSAGE_TEXT, text) : NULL));
    const char *line = arena_format(&arena, MESSAGE_PREFIX "%s\n", json_compact(&arena, message));
    write_all(STDOUT_FILENO, line, strlen(line));
    arena_free(&arena);
}

void rank_fail(const char *format, ...)
{
    struct arena arena = {0};
    char node[256];
    va_list arguments;

    own_node_name(node, sizeof node);
    va_start(arguments, format);
    send_to_bench("error", arena_format(&arena, "on %s: %s", node, arena_vformat(&arena, format, arguments)), NULL);
    va_end(arguments);
    _exit(EXIT_FAILED);
}

void *find_symbol(void *library, const char *name)
{
    void *symbol = dlsym(library, name);

    if (!symbol)
        rank_fail("%s", dlerror());
    return symbol;
}

int rank_main(char **arguments)
{
    static struct arena arena;
    json_t *json = arguments[0] && !arguments[1] ? json_loads(arguments[0], 0, NULL) : NULL;
    struct workload workload = {0};
    struct error error;
    const bool understood = json && record_from_json(&arena, workload_fields, json, &workload, &error);

    json_decref(json);
    if (!understood || workload.factor < 2 || workload.iterations == 0 || workload.first_size == 0 ||
        workload.gpus_per_task == 0)
        return usage_error("'rank' is for bench's own use");

    const bool on_gpus = workload.backend == BACKEND_BY_GPUS ? has_own_gpu() : workload.backend == BACKEND_NCCL;
    if (!on_gpus && workload.gpus_per_task > 1)
        send_to_bench("note", "-g has no effect, since this measures MPI", NULL);
    send_to_bench("backend", on_gpus ? "NCCL" : "MPI", NULL);
    const struct backend backend = on_gpus ? open_nccl(&arena, workload.gpus_per_task) : open_mpi(&arena);
    if (backend.rank == 0)
        send_to_bench("ready", backend.version, json_pack("{si}", "ranks", backend.size));
    measure_workload(&arena, &backend, &workload);
    backend.close();
    _exit(0); /* the buffers and the libraries' own memory go with the process */
}
