/* The bootstrap on every rank but 0. */
#include "lib/bootstrap.h"

#include "core/util/clock.h"

#include <errno.h>
#include <string.h>

static bool connect_to_rank_0(struct bootstrap *bootstrap, commtune_error *error)
{
    const commtune_bootstrap_transport *transport = bootstrap->transport;
    struct message hello = own_status(bootstrap, MESSAGE_HELLO);
    struct root_info *root = &bootstrap->root;
    int state = transport->start(transport->context, root, sizeof *root) == 0 ? 0 : -1;

    while (state == 0 && (state = transport->poll(transport->context)) == 0 && now_ms() < bootstrap->deadline)
        pause_briefly();
    root->node[sizeof root->node - 1] = '\0';
    if (state != 1) {
        node_of_rank(transport, 0, root->node, sizeof root->node);
        return FAIL_WITH(error, COMMTUNE_RANK_MISSING, "it never arrived%s",
                         state ? " (the bootstrap transport failed)" : "");
    }
    bootstrap->fd = connect_to_root(root, &hello, bootstrap->deadline);
    return bootstrap->fd >= 0 ||
           FAIL_WITH(error, COMMTUNE_RANK_MISSING,
                     "it is unreachable (connect to port %u failed: %s); it has exited, or a firewall blocks the port",
                     root->port, strerror(errno));
}

struct message non_root_end_phase(struct bootstrap *bootstrap, enum message_kind kind)
{
    const int64_t report_by = bootstrap->deadline - 2 * result_margin(bootstrap);
    const struct worker *worker = bootstrap->worker;
    struct message result = {0};

    if (kind == MESSAGE_COMM_READY || connect_to_rank_0(bootstrap, &result.error)) {
        /* Rank 0 may send the result, or die, while this rank is still working. */
        while (worker && !worker->done && now_ms() < report_by && !wait_for_fd(bootstrap->fd, POLLIN, now_ms()))
            pause_briefly();
        struct message status = own_status(bootstrap, kind);
        send_message(bootstrap->fd, &bootstrap->root, &status);
        if (receive_message(bootstrap->fd, &bootstrap->root, &result, bootstrap->deadline))
            return result;
        set_error(&result.error, COMMTUNE_RANK_MISSING, "%s",
                  now_ms() < bootstrap->deadline ? "it died during the bootstrap" : "it stopped answering");
    }
    set_error_rank(&result.error, 0, bootstrap->root.node);
    return result;
}
