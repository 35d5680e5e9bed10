#include "launcher/bench/rank/rank.h"

#include "core/rpc/channel.h"
#include "core/runtime/text.h"
#include "core/util/os/environment.h"
#include "core/util/os/file.h"

#include <dlfcn.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

void tell_bench(const char *type, const char *text, json_t *body)
{
    struct arena arena = {0};
    json_t *note = message_new(type, body);
    json_object_set_new(note, "text", json_text(text ? arena_format(&arena, "%.*s", LONGEST_NOTE_TEXT, text) : NULL));
    const char *line = arena_format(&arena, NOTE_MARK "%s\n", json_compact(&arena, note));
    write_all(STDOUT_FILENO, line, strlen(line));
    arena_free(&arena);
}

void give_up(const char *format, ...)
{
    struct arena arena = {0};
    char node[256];
    va_list arguments;

    own_node_name(node, sizeof node);
    va_start(arguments, format);
    tell_bench("error", arena_format(&arena, "on %s: %s", node, arena_vformat(&arena, format, arguments)), NULL);
    va_end(arguments);
    _exit(EXIT_FAILED);
}

void *find_symbol(void *library, const char *name)
{
    void *symbol = dlsym(library, name);

    if (!symbol)
        give_up("%s", dlerror());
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
        workload.gpus_a_task == 0)
        return usage_error("'rank' is for bench's own use");

    const bool on_gpus = workload.backend == BACKEND_BY_GPUS ? has_own_gpu() : workload.backend == BACKEND_NCCL;
    if (!on_gpus && workload.gpus_a_task > 1)
        tell_bench("note", "-g has no effect, since this measures MPI", NULL);
    tell_bench("backend", on_gpus ? "NCCL" : "MPI", NULL);
    const struct backend backend = on_gpus ? open_nccl(&arena, workload.gpus_a_task) : open_mpi(&arena);
    if (backend.rank == 0)
        tell_bench("met", backend.version, json_pack("{si}", "ranks", backend.size));
    measure_workload(&arena, &backend, &workload);
    backend.close();
    _exit(0); /* the buffers and the libraries' own memory go with the process */
}
