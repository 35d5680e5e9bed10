/* An IPv4 or IPv6 address with its prefix length. */
#pragma once

#include "core/util/base.h"

#include <netinet/in.h>

struct address {
    uint8_t family; /* AF_UNSPEC where there is no address */
    uint8_t bytes[16];
    uint8_t prefix;
};

/* Returned by value, so that an address can be formatted inside an argument list. */
struct address_text {
    char text[INET6_ADDRSTRLEN + sizeof "/128"];
};

union socket_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

/* Takes "ADDRESS" or "ADDRESS/PREFIX". */
bool address_parse(const char *text, struct address *address);
struct address_text address_host(const struct address *address);
struct address_text address_cidr(const struct address *address);
struct address_text address_subnet(const struct address *address);

struct address address_from_socket(const struct sockaddr *socket_address); /* which may be NULL */
socklen_t address_to_socket(const struct address *address, uint16_t port, union socket_address *out);

/* Both leave the prefix out. */
int address_compare(const struct address *a, const struct address *b);
bool address_equal(const struct address *a, const struct address *b);

bool address_within(const struct address *address, const struct address *subnet);
bool address_same_subnet(const struct address *a, const struct address *b);
bool address_is_loopback(const struct address *address);

/* An IPv6 link-local address means nothing without an interface, so no other node can be told to use it. */
bool address_needs_scope(const struct address *address);
