/* What `why` and `watch` read: the files of a job's processes, other programs' replies, and the agents' samples. */
#include "tests/fuzz/fuzz.h"

#include "core/diagnose/diagnose.h"
#include "core/diagnose/ras.h"
#include "core/diagnose/sample/proc.h"
#include "core/diagnose/stacks/frames.h"
#include "core/diagnose/stacks/stacks.h"
#include "core/report/report.h"

/* One line each of `stat`, `syscall` and `maps`. The rest stands for `status` and for `environ`. */
TARGET(proc)
{
    const char *stat_line = next_line(&text), *syscall_line = next_line(&text), *maps_line = next_line(&text);
    const struct environment variables = environment_of(text);
    const struct rank_identity identity = identify_rank(&variables);
    struct blocked_thread thread;
    struct process_stat stat;

    if (parse_process_stat(stat_line, &stat))
        assert(stat.state && memchr(stat.name, '\0', sizeof stat.name) && strstr(stat_line, stat.name));
    assert(!parse_syscall(syscall_line, &thread) || !starts_with(syscall_line, "running"));
    assert(library_in_maps(maps_line) != COMM_MPI || strstr(maps_line, "libmpi"));
    assert(keyed_number(text, "TracerPid:") == 0 || strstr(text, "TracerPid:"));
    assert(identity.rank <= INT32_MAX && (identity.source != RANK_NONE || identity.rank == 0));
}

/* A form feed separates two replies. */
TARGET(ras)
{
    const char *earlier = arena_copy(&arena, strsep(&text, "\f"));
    const struct ras_sample sample = compare_ras_replies(&arena, earlier, text ? text : earlier);

    for (size_t i = 0; i < sample.behind_count; i++)
        assert(sample.behind[i].count < sample.behind[i].peer_count && sample.behind[i].operation);
}

/* The first line is py-spy's output. Each further one is a frame: its library, a blank and its function. */
TARGET(frames)
{
    struct trace *trace = ARENA_NEW(&arena, struct trace, 1);
    const char *python = parse_py_spy(&arena, next_line(&text), 7);

    assert(!python || strlen(python) < 512);
    for (; text && trace->count < MAX_FRAMES; trace->count++) {
        char *line = next_line(&text);
        const char *library = strsep(&line, " ");

        trace->frames[trace->count] = (struct frame){library, line ? line : ""};
    }
    const struct wait wait = find_wait(trace, size % 2);
    assert(wait.kind == WAIT_NONE || (wait.call && wait.frame < trace->count));
    trace_text(&arena, trace, wait.frame + (wait.kind != WAIT_NONE));
}

/* No rank may write to the user's terminal, or fill it. */
static void check_diagnosis(const struct diagnosis diagnosis)
{
    size_t lines = 0;

    for (const char *at = report_diagnosis(&arena, &diagnosis.finding, diagnosis.has_finding); *at; at++) {
        assert(*at == '\n' || (unsigned char)*at >= ' ');
        lines += *at == '\n';
    }
    assert(lines <= MAX_MESSAGE_LINES && (diagnosis.has_finding || diagnosis.rank_count == 0));
}

TARGET(samples)
{
    json_t *json = json_loadb(text, size, 0, NULL);
    struct step_sample step;

    if (record_from_json(&arena, step_sample_fields, json, &step, &error)) {
        check_diagnosis(diagnose(&arena, &step));
        check_diagnosis(diagnose_exits(&arena, &step));
    }
    json_decref(json);
}
