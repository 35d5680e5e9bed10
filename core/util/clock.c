#include "core/util/clock.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <stdatomic.h>
#include <time.h>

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

/* The freezer sends no signal. So waits are cut into slices, and a long gap between two readings is a suspension. */
enum { SLICE_MS = 400, LONGEST_GAP_MS = 1000 };
static atomic_bool skips_suspensions;
static _Atomic int64_t skipped_ms, latest_ms;

void clock_skip_suspensions(void)
{
    latest_ms = now_ms();
    skips_suspensions = true;
}

int64_t now_ms(void)
{
    const int64_t monotonic = now_us() / 1000;

    if (!skips_suspensions)
        return monotonic;
    const int64_t before = latest_ms;
    if (monotonic - skipped_ms - before > LONGEST_GAP_MS)
        skipped_ms = monotonic - before - SLICE_MS;
    const int64_t now = monotonic - skipped_ms;
    latest_ms = now;
    return now;
}

int ms_until(int64_t deadline)
{
    const int64_t left = deadline - now_ms();

    return left < 0 ? 0 : (int)SMALLER(left, skips_suspensions ? SLICE_MS : INT_MAX);
}

bool wait_for_fd(int fd, short events, int64_t deadline)
{
    struct pollfd wanted = {.fd = fd, .events = events};
    int ready = 0;

    do
        ready = poll(&wanted, 1, ms_until(deadline));
    while ((ready == 0 && now_ms() < deadline) || (ready < 0 && errno == EINTR));
    return ready > 0;
}

void pause_briefly(void)
{
    nanosleep(&(const struct timespec){.tv_nsec = 200000}, NULL);
}
