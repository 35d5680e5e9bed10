/* Opens the session, writes the variables that lead agents to it, and stores what they send. */
#include "core/coordinator/coordinator.h"

#include "core/inventory/inventory.h"
#include "core/rpc/inventory_record.h"
#include "core/spawn/spawn.h"

/* The likelier ones come first, because an agent tries them in turn. Loopback serves a step on this host. */
static const char *own_addresses(struct arena *arena)
{
    enum { MAX_ADDRESSES = 32 };
    struct inventory inventory = {0};
    struct text list = text_new(arena);
    struct error ignored;
    size_t count = 0;

    inventory_read_interfaces(arena, &inventory, &ignored);
    for (int host_local = 0; host_local <= 1; host_local++) {
        for (size_t i = 0; i < inventory.endpoint_count && count < MAX_ADDRESSES; i++) {
            const struct interface *interface = endpoint_interface(&inventory, i);
            const struct address *address = &inventory.endpoints[i].address;

            if (interface->carrier && !address_is_loopback(address) && !address_needs_scope(address) &&
                (interface->loopback || looks_host_local(interface->name)) == host_local) {
                text_item(&list, ",", address_host(address).text);
                count++;
            }
        }
    }
    text_item(&list, ",", "127.0.0.1");
    return list.string;
}

static const char *flags(struct arena *arena, const struct coordinator_request *request)
{
    static const char *const starters[] = {"plugin", "launcher", "launcher,mpirun"};
    const struct options *options = &request->job_config.options;
    const struct fallback fallback = fallback_from_options(options);

    const struct {
        bool is_set;
        const char *name;
    } all[] = {{fallback.stop, "strict"},
               {fallback.quiet, "quiet"},
               {fallback.unlogged, "unlogged"},
               {options->torch, "torch"},
               {options->jax, "jax"},
               {request->binding_options.in_container, "container"},
               {options->hccl, "hccl"},
               {options->site_enabled, "site"},
               {request->is_check, "check"},
               {options->debug, "debug"},
               {options->job_scope, "job"},
               {*options->capture, "capture"},
               {!request->is_check && options_stall_ms(options, request->node_count), "watch"}};
    struct text list = text_new(arena);

    text_item(&list, ",", starters[request->starter]);
    for (size_t i = 0; i < COUNT_OF(all); i++)
        if (all[i].is_set)
            text_item(&list, ",", all[i].name);
    return list.string;
}

static struct text write_session_env(struct coordinator *coordinator, struct session_ports ports)
{
    const struct job_config *job_config = &coordinator->request.job_config;
    struct text session_env = text_new(&coordinator->arena);

    text_add(&session_env, SESSION_ENV_ADDRESSES "=%s%c", own_addresses(&coordinator->arena), '\0');
    text_add(&session_env, SESSION_ENV_PORT "=%u%c", ports.first, '\0');
    if (ports.second)
        text_add(&session_env, SESSION_ENV_SECOND_PORT "=%u%c", ports.second, '\0');
    text_add(&session_env, SESSION_ENV_SECRET "=%s%c", secret_format(&coordinator->secret).text, '\0');
    text_add(&session_env, SESSION_ENV_FAILURE_TOKEN "=%s%c", failure_token(&coordinator->secret).text, '\0');
    text_add(&session_env, SESSION_ENV_PROTOCOL "=%u%c", protocol_version, '\0');
    text_add(&session_env, SESSION_ENV_TIMEOUT "=%u%c", coordinator->deadlines.probe, '\0');
    text_add(&session_env, SESSION_ENV_JOIN "=%u%c", coordinator->deadlines.join, '\0');
    text_add(&session_env, SESSION_ENV_FLAGS "=%s%c", flags(&coordinator->arena, &coordinator->request), '\0');
    if (job_config->options.ports.low)
        text_add(&session_env, SESSION_ENV_PROBE_PORTS "=%u-%u%c", job_config->options.ports.low,
                 job_config->options.ports.high, '\0');
    if (*job_config->profile.variables && job_config->options.mode != MODE_OBSERVE)
        text_add(&session_env, SESSION_ENV_PROFILE "=%s%c", job_config->profile.variables, '\0');
    return session_env;
}

static void take_inventory(void *context, const json_t *message)
{
    struct node_state *node = context;
    struct error error;

    if (!node->has_inventory && !inventory_from_json(node->member.server->arena, message, &node->inventory, &error))
        member_fail(context, error.text);
    node->has_inventory = true;
}

static void take_resources(void *context, const json_t *message)
{
    struct node_state *node = context;
    struct coordinator *coordinator = COORDINATOR_OF(&node->member);

    if (!coordinator->snapshot)
        coordinator->snapshot = json_deep_copy(json_object_get(message, "snapshot"));
    if (!node->has_resources)
        member_read(context, node->member.server->arena, resources_fields, message, &node->resources);
    node->has_resources = coordinator->plan_is_stale = true;
}

static void take_results(void *context, const json_t *message)
{
    struct node_state *node = context;
    struct coordinator *coordinator = COORDINATOR_OF(&node->member);

    if (coordinator->takes_results && message_is(message, "same")) {
        node->results.poll = (uint32_t)json_get_number(message, "poll", UINT32_MAX);
    } else if (coordinator->takes_results) {
        coordinator->plan_is_stale = true;
        arena_free(&node->results_arena);
        if (!member_read(context, &node->results_arena, results_message_fields, message, &node->results))
            node->results = (struct results_message){0};
    }
}

static void take_measurement(void *context, const json_t *message)
{
    member_read(context, NODE_STATE(context)->member.server->arena, measurement_message_fields, message,
                &NODE_STATE(context)->measurement);
}

static void take_placement(void *context, const json_t *message)
{
    struct coordinator *coordinator = COORDINATOR_OF((struct member *)context);

    if (!coordinator->placement)
        coordinator->placement = json_deep_copy(message);
}

static const struct handler handlers[] = {
    {"inventory", take_inventory},
    {"resources", take_resources},
    {"results", take_results},
    {"same", take_results},
    {"measurement", take_measurement},
    {"placement", take_placement},
    {"status", watch_take_status},
    {"sample", watch_take_sample},
    {"exit", watch_take_exit},
    {"ras", watch_take_ras},
    {"finished", watch_take_finished},
    {"signalled", watch_take_signalled},
    {0},
};

bool coordinator_open(struct coordinator *coordinator, struct error *error)
{
    const struct coordinator_request *request = &coordinator->request;
    const struct options *options = &request->job_config.options;

    if (options->debug)
        trace_start(trace_print, "coordinator");
    coordinator->deadlines = deadlines_from(options->timeout_ms, options->join_ms);

    coordinator->step = (struct step){.options = *options,
                                      .profile = request->job_config.profile,
                                      .binding_options = request->binding_options,
                                      .is_check = request->is_check,
                                      .by_launcher = *request->wrapper_path != '\0',
                                      .timeout_ms = coordinator->deadlines.probe};
    random_fill(&coordinator->secret, sizeof coordinator->secret);
    coordinator->server = (struct server){.arena = &coordinator->arena,
                                          .loop = &coordinator->loop,
                                          .secret = &coordinator->secret,
                                          .handlers = handlers,
                                          .context = coordinator,
                                          .member_size = sizeof(struct node_state),
                                          .reply_ms = coordinator->deadlines.reply,

                                          .cancelled = &coordinator->cancelled};

    struct session_ports ports;
    if (!loop_open(&coordinator->loop, error) || !coordinator_listen(coordinator, &ports, error))
        return false;
    coordinator->session_env = write_session_env(coordinator, ports);
    return true;
}
