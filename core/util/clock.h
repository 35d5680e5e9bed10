/* Monotonic time. Deadlines are absolute times in milliseconds. */
#pragma once

#include "core/util/base.h"

int64_t now_ns(void);
int64_t now_us(void);
int64_t now_ms(void);

/* The time left as a timeout for poll(2): never negative. */
int ms_until(int64_t deadline);

/* Waits for poll(2) events on one descriptor. False once the deadline has passed. */
bool wait_for_fd(int fd, short events, int64_t deadline);

/* The pause between two polls of something that gives no event. */
void pause_briefly(void);
