/*
 * A TCP connection from each rank to rank 0, for the length of one bootstrap. MPI and PMIx cannot say which rank is
 * missing, and a closed connection says it at once. All ranks are taken to have one byte order.
 */
#pragma once

#include "core/util/net/address.h"
#include "lib/runtime.h"

#include <poll.h>

enum { MAX_ROOT_ADDRESSES = 24, TOKEN_SIZE = 16 };

/* What the courier brings from rank 0. */
struct invitation {
    uint32_t version;
    uint8_t token[TOKEN_SIZE];
    uint16_t port;
    uint16_t address_count;
    struct address addresses[MAX_ROOT_ADDRESSES];
    char node[64];
};

enum note_kind { NOTE_ARRIVED = 1, NOTE_WELCOME, NOTE_OPENED, NOTE_JOINED, NOTE_VERDICT };

/* Every message is one of these. It fits a small packet, and so passes where only full-size ones are lost. */
struct note {
    uint8_t token[TOKEN_SIZE];
    enum note_kind kind;
    int32_t rank;
    int64_t timeout_ms; /* how much longer the sender will wait */
    char node[64], host[128];
    char uuid[16], pci[20];
    struct nccl_id id;
    commtune_error error;
};

struct link {
    struct note note; /* the last whole one */
    struct note partial;
    size_t received;
    bool known, lost;
};

/* Rank 0's end. Slots 1 to size - 1 belong to the ranks, and the rest to connections that have not said who they are.
 */
struct star {
    struct invitation invitation;
    int size;
    struct pollfd *sockets; /* slot 0 listens */
    struct link *links;
    size_t slot_count, next_stranger;
    int64_t deadline; /* the soonest of any rank's */
};

bool star_open(struct star *star, int size, commtune_error *error);
void star_poll(struct star *star, int timeout_ms);
void star_tell_all(const struct star *star, struct note *note);
void star_close(struct star *star);

/* Another rank's end. Returns the connection, or -1. */
int reach_root(const struct invitation *invitation, struct note *arrival, int64_t deadline);
bool send_note(int fd, const struct invitation *invitation, struct note *note);
bool receive_note(int fd, const struct invitation *invitation, struct note *note, int64_t deadline);
