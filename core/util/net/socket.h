/* Non-blocking TCP sockets. A function that returns a descriptor returns -1 and sets errno on failure. */
#pragma once

#include "core/util/net/address.h"

enum { FIRST_USER_PORT = 1024 };

/* {0, 0} stands for the kernel's ephemeral ports. */
struct port_range {
    uint16_t low, high;
};

/* Takes "LOW-HIGH" or one port. */
bool port_range_parse(const char *text, struct port_range *range);

/* Listens on every address of both families. */
int listen_on_port(uint16_t port);
int listen_in_range(struct port_range range);
bool port_is_free(uint16_t port);
uint16_t socket_port(int fd);
int accept_connection(int listen_fd);

/* Starts to connect. With no `source`, the routing table picks one. */
int connect_to(const struct address *target, uint16_t port, const struct address *source);

/* Each moves what the socket allows now, and is false once the connection is lost. Filler is test payload. */
bool receive_part(int fd, void *bytes, size_t size, size_t *received);
bool send_filler(int fd, size_t *left);
bool discard_filler(int fd, size_t *left);

/* These two wait, up to the deadline. */
bool receive_whole(int fd, void *bytes, size_t size, int64_t deadline);
bool send_whole(int fd, const void *bytes, size_t size, int64_t deadline);

/* Makes close(2) reset the connection, which leaves no TIME_WAIT state on a port that the job may need. */
void reset_on_close(int fd);

/* The source address that the routing table picks for `target`, if any. Sends nothing. */
struct address route_source(const struct address *target);
/* route.c. The index of the interface by which a socket that is bound to `source` sends; 0 if that is unknown. */
uint32_t route_device(const struct address *source, const struct address *target);

/* A name's first address. It blocks for as long as the resolver does. */
struct address resolve_name(const char *name);

void raise_open_file_limit(void);
