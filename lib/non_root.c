/* A bootstrap on every rank but 0. */
#include "lib/bootstrap.h"

#include "core/util/clock.h"
#include "core/util/os/file.h"

static bool blame_root(struct bootstrap *bootstrap, const char *node, const char *what)
{
    set_error(bootstrap->error, COMMTUNE_RANK_MISSING, "%s", what);
    blame_rank(bootstrap->error, 0, node);
    return false;
}

static bool await_invitation(struct bootstrap *bootstrap, struct invitation *invitation)
{
    const commtune_courier *courier = bootstrap->courier;
    int state = courier->start(courier->context, invitation, sizeof *invitation) == 0 ? 0 : -1;
    char node[64];

    while (state == 0 && (state = courier->poll(courier->context)) == 0 && now_ms() < bootstrap->deadline)
        pause_briefly();
    invitation->node[sizeof invitation->node - 1] = '\0';
    if (state == 1)
        return true;
    node_of_rank(courier, 0, node, sizeof node);
    return blame_root(bootstrap, node, "it never arrived");
}

/* Rank 0 may give its verdict, or die, while this rank is still at work. */
static bool report(struct bootstrap *bootstrap, int fd, const struct invitation *invitation, enum note_kind kind,
                   const struct worker *worker, struct note *verdict)
{
    const int64_t last_moment = bootstrap->deadline - 2 * verdict_margin(bootstrap);

    while (worker && !worker->done && now_ms() < last_moment && !wait_for_fd(fd, POLLIN, now_ms()))
        pause_briefly();
    struct note note = own_note(bootstrap, kind);
    send_note(fd, invitation, &note);
    if (!receive_note(fd, invitation, verdict, bootstrap->deadline))
        return blame_root(bootstrap, invitation->node,
                          now_ms() < bootstrap->deadline ? "it died during the bootstrap" : "it stopped answering");
    *bootstrap->error = verdict->error;
    return verdict->error.status == COMMTUNE_OK;
}

static bool follow(struct bootstrap *bootstrap, int fd, const struct invitation *invitation)
{
    const commtune_courier *courier = bootstrap->courier;
    struct note verdict;

    if (!report(bootstrap, fd, invitation, NOTE_OPENED, bootstrap->opening->worker, &verdict))
        return false;
    bootstrap->deadline = now_ms() + bootstrap->settings.timeout_ms;
    bootstrap->joining = start_joining(bootstrap->opening, &verdict.id, courier->rank, courier->size,
                                       bootstrap->settings.nccl_config, bootstrap->error);
    return report(bootstrap, fd, invitation, NOTE_JOINED, bootstrap->joining ? bootstrap->joining->worker : NULL,
                  &verdict);
}

bool bootstrap_other(struct bootstrap *bootstrap)
{
    struct invitation invitation = {0};
    struct note arrival = own_note(bootstrap, NOTE_ARRIVED);

    if (!await_invitation(bootstrap, &invitation))
        return false;
    int fd = reach_root(&invitation, &arrival, bootstrap->deadline);
    if (fd < 0)
        return blame_root(bootstrap, invitation.node,
                          "it cannot be reached: it has died or given up, or a firewall is in the way");

    const bool works = follow(bootstrap, fd, &invitation);
    close_fd(&fd);
    return works;
}
