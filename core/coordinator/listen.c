/* Opens the coordinator's port, and writes the ticket that leads agents to it. */
#include "core/coordinator/coordinator.h"

#include "core/inventory/inventory.h"
#include "core/plan/targets.h"
#include "core/runtime/text.h"
#include "core/spawn/spawn.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

/* The likelier ones come first, because an agent tries them in turn. Loopback serves a step on this host. */
static const char *own_addresses(struct arena *arena)
{
    enum { MOST_ADDRESSES = 32 };
    struct inventory inventory = {0};
    struct text list = text_new(arena);
    struct error ignored;
    size_t count = 0;

    inventory_read_interfaces(arena, &inventory, &ignored);
    for (int host_local = 0; host_local <= 1; host_local++) {
        for (size_t i = 0; i < inventory.endpoint_count && count < MOST_ADDRESSES; i++) {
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
        bool holds;
        const char *name;
    } all[] = {{fallback.stop, "strict"},   {fallback.quiet, "quiet"}, {fallback.unlogged, "unlogged"},
               {options->torch, "torch"},   {options->hccl, "hccl"},   {options->site_enabled, "unasked"},
               {request->is_check, "check"}};
    struct text list = text_new(arena);

    text_item(&list, ",", starters[request->starter]);
    for (size_t i = 0; i < COUNT_OF(all); i++)
        if (all[i].holds)
            text_item(&list, ",", all[i].name);
    return list.string;
}

static struct text write_session_env(struct coordinator *coordinator, uint16_t port)
{
    const struct job_config *job_config = &coordinator->request.job_config;
    struct text session_env = text_new(&coordinator->arena);

    text_add(&session_env, SESSION_ENV_ADDRESSES "=%s%c", own_addresses(&coordinator->arena), '\0');
    text_add(&session_env, SESSION_ENV_PORT "=%u%c", port, '\0');
    text_add(&session_env, SESSION_ENV_SECRET "=%s%c", secret_format(&coordinator->secret).text, '\0');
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

bool coordinator_listen(struct coordinator *coordinator, struct error *error)
{
    const struct port_range ports = coordinator->request.job_config.options.ports;
    const int listen_fd = listen_in_range(ports.low ? ports : coordinator->request.ports);

    random_fill(&coordinator->secret, sizeof coordinator->secret);
    coordinator->server =
        (struct server){.arena = &coordinator->arena, .loop = &coordinator->loop, .secret = &coordinator->secret};
    if (listen_fd < 0 || !server_open(&coordinator->server, listen_fd))
        return FAIL(error, "comm-tune cannot listen on a port: %s", strerror(errno));
    coordinator->session_env = write_session_env(coordinator, socket_port(listen_fd));
    return true;
}
