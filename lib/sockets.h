/*
 * A TCP connection from each rank to rank 0, for the length of one bootstrap. MPI and PMIx cannot tell which rank is
 * missing, but a closed connection shows it at once. All ranks must have the same byte order.
 */
#pragma once

#include "core/util/net/address.h"
#include "lib/runtime.h"

#include <poll.h>

enum { MAX_ROOT_ADDRESSES = 24, TOKEN_SIZE = 16 };

/* What the bootstrap transport carries: how to connect to rank 0. */
struct root_info {
    uint32_t version;
    uint8_t token[TOKEN_SIZE];
    uint16_t port;
    uint16_t address_count;
    struct address addresses[MAX_ROOT_ADDRESSES];
    char node[64];
};

enum message_kind { MESSAGE_HELLO = 1, MESSAGE_ACK, MESSAGE_GPU_READY, MESSAGE_COMM_READY, MESSAGE_RESULT };

/* It fits a small packet, so it arrives even where an MTU mismatch drops full-size ones. */
struct message {
    uint8_t token[TOKEN_SIZE];
    enum message_kind kind;
    int32_t rank;
    int64_t timeout_ms; /* how much longer the sender will wait */
    char node[64], host[128];
    char uuid[16], pci[20];
    struct nccl_id id;
    commtune_error error;
};

struct peer {
    struct message message; /* the last complete one; its kind is 0 before the first */
    struct message partial;
    size_t received;
    bool known, lost;
};

/* Rank 0's end. Slots 1 to size - 1 belong to the ranks, and the rest to unauthenticated connections. */
struct root_sockets {
    struct root_info root;
    int size;
    struct pollfd *sockets; /* slot 0 listens */
    struct peer *peers;
    size_t slot_count, next_unauthenticated;
    int64_t deadline; /* the soonest of any rank's */
};

bool root_sockets_open(struct root_sockets *server, int size, commtune_error *error);
void root_sockets_poll(struct root_sockets *server, int timeout_ms);

void root_sockets_close(struct root_sockets *server);

/* A non-root rank's end. Returns the connection, or -1 with errno set. */
int connect_to_root(const struct root_info *root, struct message *hello, int64_t deadline);
bool send_message(int fd, const struct root_info *root, struct message *message);
bool receive_message(int fd, const struct root_info *root, struct message *message, int64_t deadline);
