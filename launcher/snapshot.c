/* comm-tune snapshot */
#include "launcher/commands.h"

#include "core/base/message.h"
#include "core/base/string.h"
#include "core/survey/host.h"

bool look_at_node(struct arena *arena, struct survey *survey, struct machine *machine, struct error *error)
{
    const struct environment *job = &process_environment;
    struct bitset own;

    prepare_discovery(job);
    survey_identity(arena, survey);
    survey->name = survey->hostname;
    survey_rdma(arena, &survey->rdma, "");
    survey_stack(arena, job, survey);
    if (!survey_interfaces(arena, survey, error) || !survey_settings(arena, survey, job, error) ||
        !machine_from_node(job, survey, machine, error))
        return false;
    /* hwloc's variables put another machine in this one's place, and this process is not on that one. */
    if (!environment_get(job, "HWLOC_XMLFILE") && !environment_get(job, "HWLOC_SYNTHETIC") &&
        !environment_get(job, "HWLOC_FSROOT") && get_own_cpus(&own))
        machine->cpus = own;
    return true;
}

int command_snapshot(int argc, char **argv)
{
    struct arena arena = {0};
    struct survey survey = {0};
    struct error error;
    int status = EXIT_FAILED;

    if (argc > 1)
        return streq(argv[1], "--help") ? print_help() : usage_error("snapshot takes no arguments");
    struct machine *machine = ARENA_NEW(&arena, struct machine, 1);
    if (look_at_node(&arena, &survey, machine, &error)) {
        json_t *snapshot = snapshot_to_json(&survey, machine);
        struct host host = {0};

        survey_limits("", &process_environment, &host);
        survey_gpu_stack(&arena, "", &machine->topology, &host);
        json_object_set_new(snapshot, "host", record_to_json(host_fields, &host));
        status = print_result(json_pretty(&arena, snapshot));
    } else {
        say("error", "%s", error.text);
    }
    arena_free(&arena);
    return status;
}
