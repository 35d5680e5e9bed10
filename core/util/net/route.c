/* Only netlink says which interface a route uses. A connected socket shows just its source address. */
#include "core/util/net/socket.h"

#include "core/util/os/file.h"

#include <linux/rtnetlink.h>
#include <string.h>

struct route_message {
    struct nlmsghdr header;
    struct rtmsg route;
    char attributes[1024];
};

static void add_address(struct route_message *message, uint16_t type, const struct address *address, size_t size)
{
    const struct rtattr attribute = {(uint16_t)RTA_LENGTH(size), type};
    char *end = (char *)message + message->header.nlmsg_len;

    memcpy(end, &attribute, sizeof attribute);
    memcpy(end + RTA_LENGTH(0), address->bytes, size);
    message->header.nlmsg_len += attribute.rta_len;
}

uint32_t route_device(const struct address *source, const struct address *target)
{
    const uint8_t size = target->family == AF_INET ? 4 : 16;
    struct route_message message = {
        .header = {NLMSG_LENGTH(sizeof message.route), RTM_GETROUTE, NLM_F_REQUEST},
        .route = {.rtm_family = target->family, .rtm_dst_len = 8 * size, .rtm_src_len = 8 * size}};
    int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_ROUTE);
    uint32_t device = 0;

    add_address(&message, RTA_SRC, source, size);
    add_address(&message, RTA_DST, target, size);
    const ssize_t got = send(fd, &message, message.header.nlmsg_len, 0) > 0 ? recv(fd, &message, sizeof message, 0) : 0;
    ssize_t left = message.header.nlmsg_type == RTM_NEWROUTE ? got - (ssize_t)NLMSG_LENGTH(sizeof message.route) : 0;

    close_fd(&fd);
    for (struct rtattr *at = RTM_RTA(&message.route); RTA_OK(at, left); at = RTA_NEXT(at, left))
        if (at->rta_type == RTA_OIF)
            memcpy(&device, RTA_DATA(at), sizeof device);
    return device;
}
