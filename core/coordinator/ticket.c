/* Opens the coordinator's port, and writes the ticket that leads agents to it. */
#include "core/coordinator/coordinator.h"

#include "core/base/text.h"
#include "core/decide/map.h"
#include "core/exchange/spawn.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

/* The likelier ones come first, because an agent tries them in turn. Loopback serves a step on this host. */
static const char *own_addresses(struct arena *arena)
{
    enum { MOST_ADDRESSES = 32 };
    struct survey survey = {0};
    struct text list = text_new(arena);
    struct error ignored;
    size_t count = 0;

    survey_interfaces(arena, &survey, &ignored);
    for (int host_local = 0; host_local <= 1; host_local++) {
        for (size_t i = 0; i < survey.endpoint_count && count < MOST_ADDRESSES; i++) {
            const struct interface *interface = endpoint_interface(&survey, i);
            const struct address *address = &survey.endpoints[i].address;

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
    const struct options *options = &request->orders.options;
    const struct fallback fallback = fallback_from_options(options);

    const struct {
        bool holds;
        const char *name;
    } all[] = {{fallback.stop, "strict"},   {fallback.quiet, "quiet"}, {fallback.unlogged, "unlogged"},
               {options->torch, "torch"},   {options->hccl, "hccl"},   {options->unasked, "unasked"},
               {request->is_check, "check"}};
    struct text list = text_new(arena);

    text_item(&list, ",", starters[request->starter]);
    for (size_t i = 0; i < COUNT_OF(all); i++)
        if (all[i].holds)
            text_item(&list, ",", all[i].name);
    return list.string;
}

static struct text write_ticket(struct coordinator *coordinator, uint16_t port)
{
    const struct orders *orders = &coordinator->request.orders;
    struct text ticket = text_new(&coordinator->arena);

    text_add(&ticket, TICKET_ADDRESSES "=%s%c", own_addresses(&coordinator->arena), '\0');
    text_add(&ticket, TICKET_PORT "=%u%c", port, '\0');
    text_add(&ticket, TICKET_SECRET "=%s%c", secret_format(&coordinator->secret).text, '\0');
    text_add(&ticket, TICKET_TIMEOUT "=%u%c", coordinator->deadlines.probe, '\0');
    text_add(&ticket, TICKET_JOIN "=%u%c", coordinator->deadlines.join, '\0');
    text_add(&ticket, TICKET_FLAGS "=%s%c", flags(&coordinator->arena, &coordinator->request), '\0');
    if (orders->options.ports.low)
        text_add(&ticket, TICKET_PROBE_PORTS "=%u-%u%c", orders->options.ports.low, orders->options.ports.high, '\0');
    if (*orders->profile.variables && orders->options.mode != MODE_OBSERVE)
        text_add(&ticket, TICKET_PROFILE "=%s%c", orders->profile.variables, '\0');
    return ticket;
}

bool coordinator_listen(struct coordinator *coordinator, struct error *error)
{
    const struct port_range ports = coordinator->request.orders.options.ports;
    const int listener = listen_in_range(ports.low ? ports : coordinator->request.ports);

    random_fill(&coordinator->secret, sizeof coordinator->secret);
    coordinator->roster =
        (struct roster){.arena = &coordinator->arena, .loop = &coordinator->loop, .secret = &coordinator->secret};
    if (listener < 0 || !roster_open(&coordinator->roster, listener))
        return FAIL(error, "comm-tune cannot listen on a port: %s", strerror(errno));
    coordinator->ticket = write_ticket(coordinator, socket_port(listener));
    return true;
}
