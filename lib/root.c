/* The bootstrap on rank 0, which collects every rank's status and decides each phase's result. */
#include "lib/bootstrap.h"

#include "core/util/clock.h"
#include "core/util/string.h"

#include <stdlib.h>
#include <string.h>

/*
 * Once a rank has failed or died, the others get a little more time, since one rank's error often only follows from
 * another's death. The first phase waits for all, because a rank that has not connected could not get the result.
 */
static void collect_statuses(struct bootstrap *bootstrap, enum message_kind kind)
{
    const commtune_bootstrap_transport *transport = bootstrap->transport;
    const int64_t margin = result_margin(bootstrap);
    struct root_sockets *server = &bootstrap->server;
    bool delivering = kind == MESSAGE_GPU_READY;

    server->deadline = bootstrap->deadline;
    while (now_ms() < server->deadline - margin) {
        size_t silent = bootstrap->worker && !bootstrap->worker->done;
        bool failure = false;

        for (int rank = 1; rank < server->size; rank++) {
            const struct peer *peer = &server->peers[rank];

            silent += peer->message.kind < kind && !peer->lost;
            failure |= peer->lost || peer->message.error.status != COMMTUNE_OK;
        }
        if (silent == 0)
            return;
        if (failure && kind == MESSAGE_COMM_READY)
            server->deadline = SMALLER(server->deadline, now_ms() + 2 * margin);
        delivering = delivering && transport->poll(transport->context) == 0;
        root_sockets_poll(server, 1);
    }
}

static bool find_missing(const struct bootstrap *bootstrap, enum message_kind kind, bool silent_too,
                         commtune_error *error)
{
    const struct root_sockets *server = &bootstrap->server;
    int first = -1, count = 0;
    char node[sizeof error->node];

    for (int rank = server->size - 1; rank > 0; rank--) {
        const struct peer *peer = &server->peers[rank];

        if (peer->lost ? peer->message.error.status == COMMTUNE_OK : silent_too && peer->message.kind < kind) {
            first = rank;
            count++;
        }
    }
    if (count == 0)
        return false;
    const struct peer *peer = &server->peers[first];
    string_copy(node, sizeof node, peer->message.node);
    if (!peer->known)
        node_of_rank(bootstrap->transport, first, node, sizeof node);
    set_error(error, COMMTUNE_RANK_MISSING, "%s",
              peer->lost    ? "it died during the bootstrap"
              : peer->known ? "it stopped answering"
                            : "it never arrived");
    if (count > 1)
        string_append(error->message, sizeof error->message, " (and %d more)", count - 1);
    set_error_rank(error, first, node);
    return true;
}

static bool find_failed(const struct root_sockets *server, bool timeouts_too, commtune_error *error)
{
    for (int rank = 0; rank < server->size; rank++) {
        const struct message *message = &server->peers[rank].message;

        if (message->error.status != COMMTUNE_OK && (timeouts_too || message->error.status != COMMTUNE_TIMEOUT)) {
            *error = message->error;
            set_error_rank(error, rank, message->node);
            return true;
        }
    }
    return false;
}

static int compare_gpus(const void *left, const void *right)
{
    const struct message *a = *(const struct message *const *)left, *b = *(const struct message *const *)right;
    const int order = strcmp(a->host, b->host);

    return order ? order : memcmp(a->uuid, b->uuid, sizeof a->uuid);
}

static bool find_duplicate(const struct root_sockets *server, commtune_error *error)
{
    const struct message **messages = calloc((size_t)server->size, sizeof(struct message *));

    if (!messages)
        return false;
    for (int rank = 0; rank < server->size; rank++)
        messages[rank] = &server->peers[rank].message;
    qsort(messages, (size_t)server->size, sizeof(struct message *), compare_gpus);
    for (int i = 1; error->status == COMMTUNE_OK && i < server->size; i++) {
        if (compare_gpus(&messages[i - 1], &messages[i]) != 0)
            continue;
        set_error(error, COMMTUNE_DUPLICATE_GPU, "it is on the same GPU (%s) as rank %d", messages[i]->pci,
                  SMALLER(messages[i - 1]->rank, messages[i]->rank));
        set_error_rank(error, LARGER(messages[i - 1]->rank, messages[i]->rank), messages[i]->node);
    }
    free(messages);
    return error->status != COMMTUNE_OK;
}

struct message root_end_phase(struct bootstrap *bootstrap, enum message_kind kind)
{
    struct root_sockets *server = &bootstrap->server;
    struct message result = {.kind = MESSAGE_RESULT};
    commtune_error *error = &result.error;

    if (kind == MESSAGE_GPU_READY) {
        if (!root_sockets_open(server, bootstrap->transport->size, error))
            return result;
        /* A send fails where its rank is dead already. Collecting the statuses then shows which rank that is. */
        bootstrap->transport->start(bootstrap->transport->context, &server->root, sizeof server->root);
    }
    collect_statuses(bootstrap, kind);
    server->peers[0].message = own_status(bootstrap, kind);
    /* The likeliest cause first: a dead rank, then an error, then a rank without an answer, and last a timeout. */
    if (!find_missing(bootstrap, kind, false, error) && !find_failed(server, false, error) &&
        !find_missing(bootstrap, kind, true, error) && !find_failed(server, true, error) && kind == MESSAGE_GPU_READY &&
        !find_duplicate(server, error))
        NCCL(error, ncclGetUniqueId, &result.id);
    for (int rank = 1; rank < server->size; rank++)
        send_message(server->sockets[rank].fd, &server->root, &result);
    return result;
}
