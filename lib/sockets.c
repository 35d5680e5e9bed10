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

enum { STAR_VERSION = 1, STRANGER_SLOTS = 64 };

static void list_addresses(struct invitation *invitation)
{
    struct ifaddrs *entries = NULL;

    getifaddrs(&entries);
    for (const struct ifaddrs *entry = entries; entry && invitation->address_count < MAX_ROOT_ADDRESSES - 1;
         entry = entry->ifa_next) {
        const struct address address = entry->ifa_addr ? address_from_socket(entry->ifa_addr) : (struct address){0};

        if (address.family != AF_UNSPEC && (entry->ifa_flags & IFF_RUNNING) && !address_is_loopback(&address) &&
            !address_needs_scope(&address))
            invitation->addresses[invitation->address_count++] = address;
    }
    freeifaddrs(entries);
    address_parse("127.0.0.1", &invitation->addresses[invitation->address_count++]);
}

bool star_open(struct star *star, int size, commtune_error *error)
{
    enum { RANKS_WITHIN_THE_USUAL_LIMIT = 256 };
    struct invitation *invitation = &star->invitation;

    *star = (struct star){.invitation.version = STAR_VERSION, .size = size, .deadline = INT64_MAX};
    star->sockets = calloc(2 * (size_t)size + STRANGER_SLOTS, sizeof *star->sockets);
    star->links = calloc(2 * (size_t)size + STRANGER_SLOTS, sizeof *star->links);
    if (!star->sockets || !star->links)
        return REFUSE(error, COMMTUNE_FAILED, "out of memory");
    if (size > RANKS_WITHIN_THE_USUAL_LIMIT)
        raise_open_file_limit();

    /* poll(2) refuses more entries than there may be open files. */
    struct rlimit files = {RLIM_INFINITY};
    getrlimit(RLIMIT_NOFILE, &files);
    if (files.rlim_cur < (rlim_t)size + STRANGER_SLOTS)
        return REFUSE(error, COMMTUNE_FAILED, "its limit of open files is too low for %d ranks", size);
    for (; star->slot_count < SMALLER(2 * (size_t)size + STRANGER_SLOTS, files.rlim_cur); star->slot_count++)
        star->sockets[star->slot_count] = (struct pollfd){.fd = -1, .events = POLLIN};
    star->sockets[0].fd = listen_on_port(0);
    if (star->sockets[0].fd < 0 || getrandom(invitation->token, TOKEN_SIZE, 0) != TOKEN_SIZE)
        return REFUSE(error, COMMTUNE_FAILED, "cannot listen for the other ranks: %s", strerror(errno));
    invitation->port = socket_port(star->sockets[0].fd);
    own_node_name(invitation->node, sizeof invitation->node);
    list_addresses(invitation);
    return true;
}

bool send_note(int fd, const struct invitation *invitation, struct note *note)
{
    memcpy(note->token, invitation->token, TOKEN_SIZE);
    return send(fd, note, sizeof *note, MSG_NOSIGNAL) == (ssize_t)sizeof *note;
}

static bool is_genuine(struct note *note, const struct invitation *invitation)
{
    note->node[sizeof note->node - 1] = note->host[sizeof note->host - 1] = note->pci[sizeof note->pci - 1] = '\0';
    note->error.node[sizeof note->error.node - 1] = note->error.message[sizeof note->error.message - 1] = '\0';
    return memcmp(note->token, invitation->token, TOKEN_SIZE) == 0;
}

static void welcome(struct star *star, size_t slot)
{
    const int32_t rank = star->links[slot].note.rank;

    if (rank < 1 || rank >= star->size || star->links[rank].known) {
        close_fd(&star->sockets[slot].fd);
        return;
    }
    star->links[rank] = star->links[slot];
    star->links[rank].known = true;
    star->sockets[rank].fd = star->sockets[slot].fd;
    star->sockets[slot].fd = -1;
    star->deadline = SMALLER(star->deadline, now_ms() + star->links[rank].note.timeout_ms);
    send_note(star->sockets[rank].fd, &star->invitation, &(struct note){.kind = NOTE_WELCOME});
}

static void read_slot(struct star *star, size_t slot)
{
    struct link *link = &star->links[slot];

    link->lost = !receive_part(star->sockets[slot].fd, &link->partial, sizeof link->partial, &link->received);
    if (!link->lost && link->received < sizeof link->partial)
        return;
    link->lost = link->lost || !is_genuine(&link->partial, &star->invitation);
    if (link->lost) {
        close_fd(&star->sockets[slot].fd);
        return;
    }
    link->note = link->partial;
    link->received = 0;
    if (!link->known)
        welcome(star, slot);
}

/* Strangers' slots are a ring, so a connection that stays silent gives way in the end. */
static void accept_some(struct star *star)
{
    const size_t ring = star->slot_count - (size_t)star->size;

    for (size_t taken = 0; taken < ring / 2; taken++) {
        const int fd = accept_connection(star->sockets[0].fd);
        const size_t slot = (size_t)star->size + star->next_stranger % ring;

        if (fd < 0)
            return;
        close_fd(&star->sockets[slot].fd);
        star->sockets[slot].fd = fd;
        star->links[slot] = (struct link){0};
        star->next_stranger++;
    }
}

void star_poll(struct star *star, int timeout_ms)
{
    if (poll(star->sockets, star->slot_count, timeout_ms) <= 0)
        return;
    for (size_t slot = 1; slot < star->slot_count; slot++)
        if (star->sockets[slot].revents && star->sockets[slot].fd >= 0)
            read_slot(star, slot);
    if (star->sockets[0].revents)
        accept_some(star);
}

void star_tell_all(const struct star *star, struct note *note)
{
    for (int rank = 1; rank < star->size; rank++)
        if (star->sockets[rank].fd >= 0)
            send_note(star->sockets[rank].fd, &star->invitation, note);
}

void star_close(struct star *star)
{
    char unread[sizeof(struct note)];

    /* Closing with bytes unread would reset the connection, and could take the last verdict with it. */
    for (size_t slot = 0; slot < star->slot_count; slot++) {
        if (slot > 0 && star->sockets[slot].fd >= 0)
            recv(star->sockets[slot].fd, unread, sizeof unread, 0);
        close_fd(&star->sockets[slot].fd);
    }
    free(star->sockets);
    free(star->links);
}

bool receive_note(int fd, const struct invitation *invitation, struct note *note, int64_t deadline)
{
    return receive_whole(fd, note, sizeof *note, deadline) && is_genuine(note, invitation);
}

/* All addresses are tried at once. Only one that has connected is told the token, and one at a time. */
int reach_root(const struct invitation *invitation, struct note *arrival, int64_t deadline)
{
    struct pollfd attempts[MAX_ROOT_ADDRESSES];
    const size_t count =
        invitation->version == STAR_VERSION ? SMALLER(invitation->address_count, MAX_ROOT_ADDRESSES) : 0;
    size_t open = 0;
    int winner = -1;
    struct note reply;

    for (size_t i = 0; i < count; i++) {
        attempts[i] = (struct pollfd){connect_to(&invitation->addresses[i], invitation->port, NULL), POLLOUT, 0};
        open += attempts[i].fd >= 0;
    }
    while (winner < 0 && open > 0 && now_ms() < deadline) {
        poll(attempts, count, ms_until(deadline));
        for (size_t i = 0; i < count && winner < 0; i++) {
            if (attempts[i].fd < 0 || !attempts[i].revents)
                continue;
            arrival->timeout_ms = ms_until(deadline);
            if (send_note(attempts[i].fd, invitation, arrival) &&
                receive_note(attempts[i].fd, invitation, &reply, deadline))
                winner = attempts[i].fd;
            else
                close(attempts[i].fd);
            attempts[i].fd = -1;
            open--;
        }
    }
    for (size_t i = 0; i < count; i++)
        close_fd(&attempts[i].fd);
    return winner;
}
