#include "core/util/clock.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <time.h>
#include <unistd.h>

int64_t now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

int64_t now_us(void)
{
    return now_ns() / 1000;
}

int64_t now_ms(void)
{
    return now_us() / 1000;
}

int ms_until(int64_t deadline)
{
    const int64_t left = deadline - now_ms();

    return left < 0 ? 0 : (int)SMALLER(left, INT_MAX);
}

bool wait_for_fd(int fd, short events, int64_t deadline)
{
    struct pollfd wanted = {.fd = fd, .events = events};

    return TEMP_FAILURE_RETRY(poll(&wanted, 1, ms_until(deadline))) > 0;
}

void pause_briefly(void)
{
    nanosleep(&(const struct timespec){.tv_nsec = 200000}, NULL);
}
