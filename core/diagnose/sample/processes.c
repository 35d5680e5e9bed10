/* Finds the job's processes, and the rank that each belongs to. */
#include "core/diagnose/sample/sampler.h"

#include "core/util/clock.h"
#include "core/util/os/file.h"
#include "core/util/string.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct job_process *sampler_find(const struct sampler *sampler, uint32_t pid)
{
    for (size_t i = 0; i < sampler->process_count; i++)
        if (sampler->processes[i]->pid == pid)
            return sampler->processes[i];
    return NULL;
}

static struct job_process *add_process(struct sampler *sampler, uint32_t pid, const struct process_stat *stat)
{
    struct job_process *process = must_have(calloc(1, sizeof *process));

    if (!sampler->began_at) {
        sampler->began_at = now_ms();
        sampler->oom_kills = read_oom_kills();
    }
    *process = (struct job_process){sampler, pid, *stat};
    process->traffic_at = process->work_at = process->busy_at = sampler->began_at;
    process->ran_at = now_ms();
    sampler->processes =
        must_have(reallocarray(sampler->processes, sampler->process_count + 1, sizeof(struct job_process *)));
    return sampler->processes[sampler->process_count++] = process;
}

void sampler_add_task(struct sampler *sampler, uint32_t pid, uint32_t rank)
{
    struct process_stat stat;

    if (sampler->process_count == MAX_NODE_PROCESSES || !read_process_stat(pid, &stat))
        return;
    struct job_process *task = add_process(sampler, pid, &stat);
    task->identity = (struct rank_identity){RANK_SLURM, .rank = rank};
    task->root = pid;
    task->is_task = true;
    process_watch_exit(task);
}

static struct rank_identity read_identity(uint32_t pid)
{
    struct arena scratch = {0};
    const struct environment variables = read_process_environment(&scratch, pid);
    const struct rank_identity identity = identify_rank(&variables);

    arena_free(&scratch);
    return identity;
}

/* A wrapper script that copies Slurm's rank into another variable starts no new rank. */
static bool starts_rank(const struct rank_identity *own, const struct rank_identity *parent)
{
    const bool differs = own->rank != parent->rank || (parent->world_size && own->world_size != parent->world_size);

    if (own->source == RANK_NONE || own->source < parent->source)
        return false;
    return differs || parent->source == RANK_NONE || (own->source > parent->source && own->source != RANK_TORCH);
}

/* A process that has cleared or overwritten its variables keeps the rank of its parent. */
static void assign_rank(struct job_process *process, struct rank_identity identity)
{
    const struct job_process *parent = sampler_find(process->sampler, process->stat.parent);
    struct job_process *outer = parent ? sampler_find(process->sampler, parent->root) : NULL;

    if (process->root == process->pid) {
        process->identity = identity.source == RANK_NONE ? process->identity : identity;
    } else if (parent && !starts_rank(&identity, &parent->identity)) {
        process->identity = parent->identity;
        process->root = parent->root;
    } else {
        process->identity = identity;
        process->root = identity.source == RANK_NONE ? 0 : process->pid;
        process->traffic_at = process->work_at = now_ms();
        if (outer)
            outer->is_launcher = true;
        if (process->root)
            process_watch_exit(process);
    }
}

/* One host can run several of Slurm's nodes. Only the variable that slurmstepd itself has set tells them apart. */
static bool is_on_other_node(uint32_t pid, struct process_stat stat)
{
    struct process_stat parent;

    for (size_t depth = 0; depth < MAX_NODE_PROCESSES && read_process_stat(stat.parent, &parent); depth++) {
        if (streq(parent.name, "slurmstepd")) {
            struct arena scratch = {0};
            const struct environment variables = read_process_environment(&scratch, pid);
            const char *node = environment_get(&variables, "SLURMD_NODENAME"), *own = getenv("SLURMD_NODENAME");
            const bool differs = node && own && !streq(node, own);

            arena_free(&scratch);
            return differs;
        }
        pid = stat.parent;
        stat = parent;
    }
    return false;
}

/* Without a job, no file but `stat` is read of a process that is not the step's. */
static bool try_to_add(struct sampler *sampler, uint32_t pid)
{
    struct process_stat stat;

    if (sampler->process_count == MAX_NODE_PROCESSES || pid == (uint32_t)getpid() || !read_process_stat(pid, &stat) ||
        stat.state == 'Z')
        return false;
    const bool has_parent = sampler_find(sampler, stat.parent) != NULL;
    if (!has_parent && !sampler->job)
        return false;
    const struct rank_identity identity = read_identity(pid);
    if (!has_parent && (identity.job != sampler->job || is_on_other_node(pid, stat)))
        return false;
    assign_rank(add_process(sampler, pid, &stat), identity);
    return true;
}

struct pids {
    uint32_t *items;
    size_t count;
};

static bool has_pid(const uint32_t *sorted, size_t count, uint32_t pid)
{
    return count > 0 && bsearch(&pid, sorted, count, sizeof pid, compare_uint32);
}

/* Both lists come out sorted, as /proc is. */
static void list_pids(const struct sampler *sampler, struct arena *arena, struct pids *all, struct pids *own_new)
{
    DIR *proc = opendir("/proc");
    struct stat status;
    uint64_t pid = 0;

    for (const struct dirent *entry = NULL; proc && (entry = readdir(proc));) {
        if (!parse_number(entry->d_name, UINT32_MAX, &pid))
            continue;
        if (has_pid(sampler->other_pids, sampler->other_count, (uint32_t)pid)) {
            *ARENA_PUSH(arena, all->items, all->count) = (uint32_t)pid;
        } else if (!sampler_find(sampler, (uint32_t)pid)) {
            *ARENA_PUSH(arena, all->items, all->count) = (uint32_t)pid;
            if (fstatat(dirfd(proc), entry->d_name, &status, 0) == 0 && status.st_uid == geteuid())
                *ARENA_PUSH(arena, own_new->items, own_new->count) = (uint32_t)pid;
        }
    }
    if (proc)
        closedir(proc);
}

/* After the pids have wrapped, a child can have a lower one than its parent. So the parent is tried first. */
static void add_with_parents(struct sampler *sampler, const struct pids *candidates, bool *tried, uint32_t pid)
{
    const uint32_t *found = bsearch(&pid, candidates->items, candidates->count, sizeof pid, compare_uint32);
    struct process_stat stat;

    if (!found || tried[found - candidates->items])
        return;
    tried[found - candidates->items] = true;
    if (read_process_stat(pid, &stat) && stat.parent > pid)
        add_with_parents(sampler, candidates, tried, stat.parent);
    try_to_add(sampler, pid);
}

static void add_new_processes(struct sampler *sampler)
{
    struct arena scratch = {0};
    struct pids all = {0}, candidates = {0};

    list_pids(sampler, &scratch, &all, &candidates);
    bool *tried = ARENA_NEW(&scratch, bool, candidates.count);
    for (size_t i = 0; i < candidates.count; i++)
        add_with_parents(sampler, &candidates, tried, candidates.items[i]);
    sampler->other_pids = must_have(reallocarray(sampler->other_pids, all.count + 1, sizeof *all.items));
    sampler->other_count = 0;
    for (size_t i = 0; i < all.count; i++)
        if (!has_pid(candidates.items, candidates.count, all.items[i]) || !sampler_find(sampler, all.items[i]))
            sampler->other_pids[sampler->other_count++] = all.items[i];
    arena_free(&scratch);
}

static void refresh(struct job_process *process)
{
    struct process_stat stat;

    if (!read_process_stat(process->pid, &stat) || stat.start_time != process->stat.start_time || stat.state == 'Z') {
        /* A main thread can end before the others, so a pidfd knows better. */
        if (!watch_is_active(&process->pidfd))
            process_has_ended(process);
        return;
    }
    const bool has_executed = stat.environment_start != process->stat.environment_start;
    process->stat = stat;
    if (has_executed) {
        process->library = COMM_NONE;
        process->has_connections = process->has_known_libraries = false;
        assign_rank(process, read_identity(process->pid));
    }
}

static void remove_ended(struct sampler *sampler)
{
    size_t kept = 0;

    for (size_t i = 0; i < sampler->process_count; i++) {
        struct job_process *process = sampler->processes[i];

        if (process->has_ended && !process->is_task)
            free(process);
        else
            sampler->processes[kept++] = process;
    }
    sampler->process_count = kept;
}

static uint64_t read_last_pid(void)
{
    char load[128];
    const char *last = read_value(load, sizeof load, "/proc/loadavg") ? strrchr(load, ' ') : NULL;

    return last ? strtoull(last, NULL, 10) : 0;
}

void sampler_scan(struct sampler *sampler)
{
    const uint64_t last_pid = read_last_pid();

    for (size_t i = 0; i < sampler->process_count; i++)
        if (!sampler->processes[i]->has_ended)
            refresh(sampler->processes[i]);
    remove_ended(sampler);
    if (last_pid == 0 || last_pid != sampler->last_pid)
        add_new_processes(sampler);
    sampler->last_pid = last_pid;
}

void sampler_look_for_processes(struct sampler *sampler)
{
    if (read_last_pid() != sampler->last_pid)
        sampler_scan(sampler);
}

void sampler_close(struct sampler *sampler)
{
    for (size_t i = 0; i < sampler->process_count; i++) {
        watch_stop(&sampler->processes[i]->pidfd);
        free(sampler->processes[i]);
    }
    free(sampler->processes);
    free(sampler->other_pids);
    free(sampler->sockets);
    arena_free(&sampler->port_arena);
}
