#include "core/util/net/address.h"

#include "core/util/string.h"

#include <arpa/inet.h>
#include <string.h>

static uint8_t full_prefix(uint8_t family)
{
    return family == AF_INET ? 32 : 128;
}

bool address_parse(const char *text, struct address *address)
{
    struct address_text copy;
    char *length = copy.text;

    if (!string_copy(copy.text, sizeof copy.text, text))
        return false;
    *address = (struct address){.family = strchr(strsep(&length, "/"), ':') ? AF_INET6 : AF_INET};
    uint64_t prefix = full_prefix(address->family);
    if (inet_pton(address->family, copy.text, address->bytes) != 1 ||
        (length && !parse_number(length, prefix, &prefix)))
        return false;
    address->prefix = (uint8_t)prefix;
    return true;
}

struct address_text address_host(const struct address *address)
{
    struct address_text out = {""};

    inet_ntop(address->family, address->bytes, out.text, sizeof out.text);
    return out;
}

struct address_text address_cidr(const struct address *address)
{
    struct address_text out = address_host(address);

    string_append(out.text, sizeof out.text, "/%u", address->prefix);
    return out;
}

static struct address masked(const struct address *address, uint8_t prefix)
{
    struct address subnet = {.family = address->family, .prefix = prefix};

    memcpy(subnet.bytes, address->bytes, prefix / 8);
    if (prefix % 8)
        subnet.bytes[prefix / 8] = address->bytes[prefix / 8] & (uint8_t)(0xff00U >> (prefix % 8));
    return subnet;
}

struct address_text address_subnet(const struct address *address)
{
    const struct address subnet = masked(address, address->prefix);

    return address_cidr(&subnet);
}

struct address address_from_socket(const struct sockaddr *socket_address)
{
    const union socket_address *in = (const union socket_address *)socket_address;
    struct address address = {0};

    if (in && socket_address->sa_family == AF_INET)
        memcpy(address.bytes, &in->v4.sin_addr, sizeof in->v4.sin_addr);
    else if (in && socket_address->sa_family == AF_INET6)
        memcpy(address.bytes, &in->v6.sin6_addr, sizeof in->v6.sin6_addr);
    else
        return address;
    address.family = (uint8_t)socket_address->sa_family;
    address.prefix = full_prefix(address.family);
    return address;
}

socklen_t address_to_socket(const struct address *address, uint16_t port, union socket_address *out)
{
    if (address->family == AF_INET) {
        out->v4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(port)};
        memcpy(&out->v4.sin_addr, address->bytes, sizeof out->v4.sin_addr);
        return sizeof out->v4;
    }
    out->v6 = (struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_port = htons(port)};
    memcpy(&out->v6.sin6_addr, address->bytes, sizeof out->v6.sin6_addr);
    return sizeof out->v6;
}

int address_compare(const struct address *a, const struct address *b)
{
    return a->family != b->family ? a->family - b->family : memcmp(a->bytes, b->bytes, sizeof a->bytes);
}

bool address_equal(const struct address *a, const struct address *b)
{
    return address_compare(a, b) == 0;
}

bool address_within(const struct address *address, const struct address *subnet)
{
    const size_t whole = subnet->prefix / 8, bits = subnet->prefix % 8;

    return address->family == subnet->family && memcmp(address->bytes, subnet->bytes, whole) == 0 &&
           (bits == 0 || (address->bytes[whole] ^ subnet->bytes[whole]) >> (8 - bits) == 0);
}

bool address_same_subnet(const struct address *a, const struct address *b)
{
    return a->prefix == b->prefix && address_within(a, b);
}

bool address_is_loopback(const struct address *address)
{
    if (address->family == AF_INET)
        return address->bytes[0] == IN_LOOPBACKNET;
    return address->family == AF_INET6 && memcmp(address->bytes, &in6addr_loopback, sizeof address->bytes) == 0;
}

bool address_needs_scope(const struct address *address)
{
    return address->family == AF_INET6 && address->bytes[0] == 0xfe && (address->bytes[1] & 0xc0) == 0x80;
}
