#include "lib/sockets.h"

#include "core/util/clock.h"
#include "core/util/net/socket.h"
#include "core/util/os/environment.h"
#include "core/util/os/file.h"

#include <errno.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <unistd.h>

enum { PROTOCOL_VERSION = 1, UNAUTHENTICATED_SLOTS = 64 };

static void list_addresses(struct root_info *root)
{
    struct ifaddrs *entries = NULL;

    getifaddrs(&entries);
    for (const struct ifaddrs *entry = entries; entry && root->address_count < MAX_ROOT_ADDRESSES - 1;
         entry = entry->ifa_next) {
        const struct address address = address_from_socket(entry->ifa_addr);

        if (address.family != AF_UNSPEC && (entry->ifa_flags & IFF_RUNNING) && !address_is_loopback(&address) &&
            !address_needs_scope(&address))
            root->addresses[root->address_count++] = address;
    }
    freeifaddrs(entries);
    address_parse("127.0.0.1", &root->addresses[root->address_count++]);
}

bool root_sockets_open(struct root_sockets *server, int size, commtune_error *error)
{
    enum { RANKS_WITHIN_THE_USUAL_LIMIT = 256 };
    struct root_info *root = &server->root;

    *server = (struct root_sockets){.root.version = PROTOCOL_VERSION, .size = size, .deadline = INT64_MAX};
    server->sockets = calloc(2 * (size_t)size + UNAUTHENTICATED_SLOTS, sizeof *server->sockets);
    server->peers = calloc(2 * (size_t)size + UNAUTHENTICATED_SLOTS, sizeof *server->peers);
    if (!server->sockets || !server->peers)
        return FAIL_WITH(error, COMMTUNE_FAILED, "calloc failed: %s", strerror(errno));
    if (size > RANKS_WITHIN_THE_USUAL_LIMIT)
        raise_open_file_limit();

    /* poll(2) refuses more entries than there may be open files. */
    struct rlimit files = {RLIM_INFINITY};
    getrlimit(RLIMIT_NOFILE, &files);
    if (files.rlim_cur < (rlim_t)size + UNAUTHENTICATED_SLOTS)
        return FAIL_WITH(error, COMMTUNE_FAILED, "the limit of %ju open files is too low for %d ranks",
                         (uintmax_t)files.rlim_cur, size);
    for (; server->slot_count < SMALLER(2 * (size_t)size + UNAUTHENTICATED_SLOTS, files.rlim_cur); server->slot_count++)
        server->sockets[server->slot_count] = (struct pollfd){.fd = -1, .events = POLLIN};
    server->sockets[0].fd = listen_on_port(0);
    if (server->sockets[0].fd < 0 || getrandom(root->token, TOKEN_SIZE, 0) != TOKEN_SIZE)
        return FAIL_WITH(error, COMMTUNE_FAILED, "%s failed: %s",
                         server->sockets[0].fd < 0 ? "listen on rank 0" : "getrandom", strerror(errno));
    root->port = socket_port(server->sockets[0].fd);
    own_node_name(root->node, sizeof root->node);
    list_addresses(root);
    return true;
}

bool send_message(int fd, const struct root_info *root, struct message *message)
{
    memcpy(message->token, root->token, TOKEN_SIZE);
    return send(fd, message, sizeof *message, MSG_NOSIGNAL) == (ssize_t)sizeof *message;
}

static bool authenticate(struct message *message, const struct root_info *root)
{
    message->node[sizeof message->node - 1] = message->host[sizeof message->host - 1] =
        message->pci[sizeof message->pci - 1] = '\0';
    message->error.node[sizeof message->error.node - 1] = message->error.message[sizeof message->error.message - 1] =
        '\0';
    return memcmp(message->token, root->token, TOKEN_SIZE) == 0;
}

static void register_rank(struct root_sockets *server, size_t slot)
{
    const int32_t rank = server->peers[slot].message.rank;

    if (rank < 1 || rank >= server->size || server->peers[rank].known) {
        close_fd(&server->sockets[slot].fd);
        return;
    }
    server->peers[rank] = server->peers[slot];
    server->peers[rank].known = true;
    server->sockets[rank].fd = server->sockets[slot].fd;
    server->sockets[slot].fd = -1;
    server->deadline = SMALLER(server->deadline, now_ms() + SMALLER(server->peers[rank].message.timeout_ms, INT32_MAX));
    send_message(server->sockets[rank].fd, &server->root, &(struct message){.kind = MESSAGE_ACK});
}

static void read_slot(struct root_sockets *server, size_t slot)
{
    struct peer *peer = &server->peers[slot];

    peer->lost = !receive_part(server->sockets[slot].fd, &peer->partial, sizeof peer->partial, &peer->received);
    if (!peer->lost && peer->received < sizeof peer->partial)
        return;
    peer->lost = peer->lost || !authenticate(&peer->partial, &server->root);
    if (peer->lost) {
        close_fd(&server->sockets[slot].fd);
        return;
    }
    peer->message = peer->partial;
    peer->received = 0;
    if (!peer->known)
        register_rank(server, slot);
}

/* The slots for unauthenticated connections form a ring, so an idle one is closed when its slot is reused. */
static void accept_some(struct root_sockets *server)
{
    const size_t ring = server->slot_count - (size_t)server->size;

    for (size_t taken = 0; taken < ring / 2; taken++) {
        const int fd = accept_connection(server->sockets[0].fd);
        const size_t slot = (size_t)server->size + server->next_unauthenticated % ring;

        if (fd < 0)
            return;
        close_fd(&server->sockets[slot].fd);
        server->sockets[slot].fd = fd;
        server->peers[slot] = (struct peer){0};
        server->next_unauthenticated++;
    }
}

void root_sockets_poll(struct root_sockets *server, int timeout_ms)
{
    if (poll(server->sockets, server->slot_count, timeout_ms) <= 0)
        return;
    for (size_t slot = 1; slot < server->slot_count; slot++)
        if (server->sockets[slot].revents && server->sockets[slot].fd >= 0)
            read_slot(server, slot);
    if (server->sockets[0].revents)
        accept_some(server);
}

void root_sockets_close(struct root_sockets *server)
{
    char unread[sizeof(struct message)];

    /* Closing with bytes unread would reset the connection, and could take the last result with it. */
    for (size_t slot = 0; slot < server->slot_count; slot++) {
        if (slot > 0 && server->sockets[slot].fd >= 0)
            recv(server->sockets[slot].fd, unread, sizeof unread, 0);
        close_fd(&server->sockets[slot].fd);
    }
    free(server->sockets);
    free(server->peers);
}

bool receive_message(int fd, const struct root_info *root, struct message *message, int64_t deadline)
{
    return receive_whole(fd, message, sizeof *message, deadline) && authenticate(message, root);
}

/* All addresses are tried at once. The token is sent only over an established connection, and over one at a time. */
int connect_to_root(const struct root_info *root, struct message *hello, int64_t deadline)
{
    struct pollfd attempts[MAX_ROOT_ADDRESSES];
    const size_t count = root->version == PROTOCOL_VERSION ? SMALLER(root->address_count, MAX_ROOT_ADDRESSES) : 0;
    size_t open = 0;
    int connected = -1, cause = count ? ETIMEDOUT : EPROTO;
    struct message reply;

    for (size_t i = 0; i < count; i++) {
        attempts[i] = (struct pollfd){connect_to(&root->addresses[i], root->port, NULL), POLLOUT, 0};
        open += attempts[i].fd >= 0;
        cause = attempts[i].fd < 0 ? errno : cause;
    }
    while (connected < 0 && open > 0 && now_ms() < deadline) {
        poll(attempts, count, ms_until(deadline));
        for (size_t i = 0; i < count && connected < 0; i++) {
            if (attempts[i].fd < 0 || !attempts[i].revents)
                continue;
            hello->timeout_ms = ms_until(deadline);
            errno = ECONNRESET; /* a peer that just closes sets none */
            if (send_message(attempts[i].fd, root, hello) && receive_message(attempts[i].fd, root, &reply, deadline))
                connected = attempts[i].fd;
            cause = now_ms() < deadline ? errno : ETIMEDOUT;
            if (connected < 0)
                close(attempts[i].fd);
            attempts[i].fd = -1;
            open--;
        }
    }
    for (size_t i = 0; i < count; i++)
        close_fd(&attempts[i].fd);
    errno = cause;
    return connected;
}
