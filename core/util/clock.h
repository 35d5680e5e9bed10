/* Monotonic time. Deadlines are absolute times in milliseconds. */
#pragma once

#include "core/util/base.h"

int64_t now_ns(void);
int64_t now_us(void);
int64_t now_ms(void);

/*
 * From now on, now_ms() leaves out the time for which this process is stopped or frozen, so that no deadline expires
 * while a job is suspended. Every wait must then take its timeout from ms_until(), and go on if that was too short.
 */
void clock_skip_suspensions(void);

/* The time left as a timeout for poll(2): never negative. */
int ms_until(int64_t deadline);

/* Waits for poll(2) events on one descriptor. False once the deadline has passed. */
bool wait_for_fd(int fd, short events, int64_t deadline);

/* The pause between two polls of something that gives no event. */
void pause_briefly(void);
