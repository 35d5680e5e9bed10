/*
 * Reads the job's own files: its libraries' settings, and the libraries themselves. They may be on a file system that
 * stalls, and NCCL's are found through the name service. So each part has a worker, and a stall costs only that part.
 */
#include "core/agent/agent.h"

#include "core/inventory/program/program.h"
#include "core/libraries/library.h"
#include "core/runtime/environment_list.h"
#include "core/util/clock.h"

/* All but `worker` belongs to the thread until it is done. */
struct file_reader {
    struct loop_worker worker;
    struct arena arena;
    const struct agent *agent;
    const struct library *library;
    struct library_files files;
    const char *linked_libraries;
    struct file_reader *next;
};

static void read_settings(void *context)
{
    struct file_reader *reader = context;

    agent_use_program_files(reader->agent);
    read_library_files(&reader->arena, reader->library, agent_program_variables(reader->agent), &reader->files);
    set_thread_task_root(NULL);
}

static void read_stack(void *context)
{
    struct file_reader *reader = context;

    agent_use_program_files(reader->agent);
    inventory_read_stack(&reader->arena, agent_program_variables(reader->agent), &reader->files.inventory);
    set_thread_task_root(NULL);
}

static void read_linked_libraries(void *context)
{
    struct file_reader *reader = context;
    struct arena *arena = &reader->arena;
    const struct environment *job = &reader->agent->job;
    const struct strings command = skip_prefix_commands(arena, job, agent_command(reader->agent, arena));

    reader->linked_libraries =
        read_elf(arena, command.count ? find_program(arena, job, command.items[0]) : NULL).libraries;
}

/* Each gets a head start on the next, so one thread serves them all unless a file system is slow. */
static struct file_reader *start_reader(struct agent *agent, void (*work)(void *), const struct library *library)
{
    enum { HEAD_START_MS = 3 };
    struct file_reader *reader = ARENA_NEW(&agent->arena, struct file_reader, 1);

    *reader = (struct file_reader){.agent = agent, .library = library, .next = agent->file_readers};
    if (!library)
        reader->files.inventory = agent->inventory;
    agent->file_readers = reader;
    loop_worker_run(&reader->worker, &agent->loop, work, reader);
    loop_worker_wait(&reader->worker, now_ms() + HEAD_START_MS);
    return reader;
}

/* Without the job's search path, only the node's devices are known, and not which NCCL and plugin the job loads. */
static void read_devices_alone(struct agent *agent)
{
    const struct environment empty = environment_from_block(&agent->arena, "", 0);

    inventory_read_stack(&agent->arena, &empty, &agent->inventory);
    agent->inventory.nccl_version = agent->inventory.nccl_plugin = NULL;
}

void agent_read_files(struct agent *agent)
{
    const int64_t deadline = now_ms() + agent->deadlines.reply / 3;
    struct inventory *inventory = &agent->inventory;
    struct file_reader *stack = start_reader(agent, read_stack, NULL);
    struct file_reader *program = agent->request.share.tasks < agent->request.world_size
                                      ? start_reader(agent, read_linked_libraries, NULL)
                                      : NULL;
    struct text unread = text_new(&agent->arena);
    struct library_files *files = NULL;
    size_t count = 0;
    struct error error;

    for (size_t i = 0; all_libraries[i]; i++)
        if (all_libraries[i]->find_files)
            start_reader(agent, read_settings, all_libraries[i]);
    for (struct file_reader *reader = agent->file_readers; reader; reader = reader->next)
        loop_worker_wait(&reader->worker, deadline);

    if (stack->worker.done)
        *inventory = stack->files.inventory;
    else
        read_devices_alone(agent);
    agent->linked_libraries = program && program->worker.done ? program->linked_libraries : "";
    for (const struct file_reader *reader = agent->file_readers; reader && reader->library; reader = reader->next) {
        if (reader->worker.done)
            *ARENA_PUSH(&agent->arena, files, count) = reader->files;
        if (!reader->worker.done || (reader->library == &library_nccl && !stack->worker.done))
            text_item(&unread, ",", reader->library->name);
    }
    inventory->unread_libraries = unread.length ? unread.string : NULL;
    if (!inventory_merge_settings(&agent->arena, inventory, agent_program_variables(agent), files, count, &error)) {
        inventory->exceeded_limit = arena_copy(&agent->arena, error.text);
        inventory->setting_count = SMALLER(inventory->setting_count, MAX_SETTINGS);
    }
}

void agent_free_files(struct agent *agent)
{
    for (struct file_reader *reader = agent->file_readers; reader; reader = reader->next)
        arena_free(&reader->arena);
}
