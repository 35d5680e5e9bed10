/*
 * The coordinator's ports. Where a site sets SrunPortRange, a firewall may close every other port, but an srun that
 * finds the range full fails. So the coordinator also listens outside the range, and keeps its port inside only while
 * enough others are free.
 */
#include "core/coordinator/coordinator.h"

#include "core/util/os/file.h"

#include <errno.h>
#include <string.h>

enum { PLENTY_OF_PORTS = 64 };

static uint32_t count_free_ports(struct port_range range)
{
    uint32_t count = 0;

    for (int port = range.high; port >= range.low && count < PLENTY_OF_PORTS; port--)
        count += port_is_free((uint16_t)port);
    return count;
}

bool srun_ports_are_scarce(const struct coordinator_request *request)
{
    return request->ports.low && count_free_ports(request->ports) < PLENTY_OF_PORTS;
}

/* srun listens on four ports, on one more each for PMI and a terminal, and on two for every 48 nodes. */
static uint32_t ports_for_one_srun(const struct coordinator_request *request)
{
    return 6 + 2 * (request->node_count / 48);
}

/* The fewer ports are left, the sooner they are counted again. */
static void count_again_later(struct coordinator *coordinator, uint32_t free_ports)
{
    const uint32_t spare = free_ports - SMALLER(ports_for_one_srun(&coordinator->request), free_ports);

    timer_set(&coordinator->port_timer, 2 + spare * spare / 8);
}

static void release_if_scarce(void *context)
{
    struct coordinator *coordinator = context;
    struct watch *inside = &coordinator->server.listener.sockets[1].watch;
    const uint32_t free_ports = watch_is_active(inside) ? count_free_ports(coordinator->request.ports) : 0;

    if (free_ports >= SMALLER(ports_for_one_srun(&coordinator->request), PLENTY_OF_PORTS)) {
        count_again_later(coordinator, free_ports);
        return;
    }
    if (watch_is_active(inside))
        TRACE("released its port in SrunPortRange, which has only %u others free", free_ports);
    watch_stop(inside);
    watch_stop(&coordinator->port_timer);
}

/* The kernel's ephemeral ports may overlap the range. */
static int listen_outside(struct port_range range)
{
    enum { MAX_TRIES = 16 };
    int fd = listen_on_port(0);

    for (int i = 1; i < MAX_TRIES && fd >= 0 && socket_port(fd) >= range.low && socket_port(fd) <= range.high; i++) {
        close_fd(&fd);
        fd = listen_on_port(0);
    }
    return fd;
}

/* A port that may be released comes second, since an agent that comes late would find another srun there. */
static void listen_inside(struct coordinator *coordinator, struct session_ports *ports)
{
    const uint32_t free_ports = count_free_ports(coordinator->request.ports);
    const bool is_plentiful = free_ports == PLENTY_OF_PORTS;

    if ((!is_plentiful && free_ports <= ports_for_one_srun(&coordinator->request)) ||
        !timer_open(&coordinator->port_timer, &coordinator->loop, release_if_scarce, coordinator))
        return;
    const int fd = listen_in_range(coordinator->request.ports);
    if (fd < 0 || !listener_listen(&coordinator->server.listener, fd))
        return;
    *ports = is_plentiful ? (struct session_ports){socket_port(fd), ports->first}
                          : (struct session_ports){ports->first, socket_port(fd)};
    count_again_later(coordinator, free_ports - 1);
}

bool coordinator_listen(struct coordinator *coordinator, struct session_ports *ports, struct error *error)
{
    const struct port_range of_site = coordinator->request.job_config.options.ports;
    const int fd = of_site.low ? listen_in_range(of_site) : listen_outside(coordinator->request.ports);

    if (fd < 0 || !server_open(&coordinator->server, fd))
        return FAIL(error, "comm-tune cannot listen on a port: bind failed: %s", strerror(errno));
    *ports = (struct session_ports){socket_port(fd)};
    if (!of_site.low && coordinator->request.ports.low)
        listen_inside(coordinator, ports);
    return true;
}
