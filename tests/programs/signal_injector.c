/*
 * Preloaded into the helper, it raises a signal at a chosen point of the protocol.
 * INJECT_SIGNAL="SIGNAL before|after TYPE N" means the Nth message of that type that the process sends.
 * With SIGNAL_PARENT, the signal goes to the process that started it.
 */
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/types.h>
#include <unistd.h>

ssize_t send(int fd, const void *bytes, size_t size, int flags);

ssize_t send(int fd, const void *bytes, size_t size, int flags)
{
    static long seen;
    ssize_t (*const real_send)(int, const void *, size_t, int) = dlsym(RTLD_NEXT, "send");
    const char *order = getenv("INJECT_SIGNAL");
    char number[8], when[8], type[32], nth[8], needle[48];

    if (!order || size > 65536 || sscanf(order, "%7s %7s %31s %7s", number, when, type, nth) != 4)
        return real_send(fd, bytes, size, flags);
    snprintf(needle, sizeof needle, "\"type\":\"%s\"", type);
    if (!memmem(bytes, size, needle, strlen(needle)) || ++seen != strtol(nth, NULL, 10))
        return real_send(fd, bytes, size, flags);

    const int after = strcmp(when, "after") == 0;
    const ssize_t sent = after ? real_send(fd, bytes, size, flags) : 0;
    kill(getenv("SIGNAL_PARENT") ? getppid() : getpid(), (int)strtol(number, NULL, 10));
    return after ? sent : real_send(fd, bytes, size, flags);
}
