#include "core/util/os/file.h"

#include "core/util/clock.h"
#include "core/util/string.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Past `ulimit -f`, write(2) raises SIGXFSZ in the calling thread, which would end srun or a task. */
static ssize_t write_without_signal(int fd, const void *bytes, size_t size)
{
    sigset_t too_large, before;

    sigemptyset(&too_large);
    sigaddset(&too_large, SIGXFSZ);
    pthread_sigmask(SIG_BLOCK, &too_large, &before);
    const ssize_t written = write(fd, bytes, size);
    const int cause = errno;

    if (written < 0 && cause == EFBIG)
        sigtimedwait(&too_large, NULL, &(const struct timespec){0});
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    errno = cause;
    return written;
}

bool write_all(int fd, const void *bytes, size_t size)
{
    enum { SLOW_READER_MS = 2000 };

    for (size_t done = 0; done < size;) {
        const ssize_t written = write_without_signal(fd, (const char *)bytes + done, size - done);

        if (written < 0 && errno != EINTR && !(errno == EAGAIN && wait_for_fd(fd, POLLOUT, now_ms() + SLOW_READER_MS)))
            return false;
        if (written > 0)
            done += (size_t)written;
    }
    return true;
}

void close_fd(int *fd)
{
    const int cause = errno;

    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = cause;
}

bool read_value(char *value, size_t size, const char *path_format, ...)
{
    char path[PATH_MAX];
    va_list arguments;

    va_start(arguments, path_format);
    vsnprintf(path, sizeof path, path_format, arguments);
    va_end(arguments);

    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    const ssize_t length = fd < 0 ? -1 : read(fd, value, size - 1);
    close_fd(&fd);
    value[LARGER(length, 0)] = '\0';
    string_copy(value, size, trim(value));
    return *value != '\0';
}

char *read_fd(int fd, size_t limit, size_t *size, struct error *error)
{
    char *contents = NULL, *grown = NULL;
    size_t length = 0;

    for (size_t room = 8192; length <= limit && (grown = realloc(contents, length + room));
         room = LARGER(length, 8192)) {
        const ssize_t got = TEMP_FAILURE_RETRY(read(fd, (contents = grown) + length, room));

        if (got < 0)
            break;
        if (got == 0) {
            contents[length] = '\0';
            if (size)
                *size = length;
            return contents;
        }
        length += (size_t)got;
    }
    if (length > limit)
        error_set(error, "it is larger than the limit of %zu KiB", limit / 1024);
    else
        error_set_call(error, grown ? "read" : "realloc");
    free(contents);
    return NULL;
}

char *read_file(const char *path, size_t limit, size_t *size, struct error *error)
{
    /* Opening a FIFO without a writer would otherwise wait for ever. */
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    const bool opened = (fd >= 0 && fcntl(fd, F_SETFL, 0) == 0) || FAIL_CALL(error, "open");
    char *contents = opened ? read_fd(fd, limit, size, error) : NULL;

    close_fd(&fd);
    return contents;
}

static bool write_and_close(int fd, const char *contents, struct error *error)
{
    if (fd < 0)
        return FAIL_CALL(error, "open");
    const bool written = write_all(fd, contents, strlen(contents)) || FAIL_CALL(error, "write");
    return (close(fd) == 0 || FAIL_CALL(error, "close")) && written;
}

bool write_file(const char *path, const char *contents, struct error *error)
{
    char target[PATH_MAX], scratch[PATH_MAX + 32];
    struct stat status;

    /* A device, a pipe or one of our own descriptors must be written to, not replaced. */
    if (starts_with(path, "/dev/std") || (stat(path, &status) == 0 && !S_ISREG(status.st_mode)))
        return write_and_close(open(path, O_WRONLY | O_APPEND | O_CLOEXEC | O_NONBLOCK), contents, error);
    path = realpath(path, target) ? target : path;
    snprintf(scratch, sizeof scratch, "%s.%ld.tmp", path, (long)getpid());
    const int fd = open(scratch, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    const bool written =
        write_and_close(fd, contents, error) && (rename(scratch, path) == 0 || FAIL_CALL(error, "rename"));
    if (!written && fd >= 0)
        unlink(scratch);
    return written;
}

bool can_write_file(const char *path, struct error *error)
{
    char folder[PATH_MAX] = "";
    struct stat status;

    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return !S_ISDIR(status.st_mode) || FAIL(error, "it is a folder");
    string_append(folder, sizeof folder, "%.*s.", (int)(path_name(path) - path), path);
    return (*path && access(folder, W_OK) == 0) || FAIL(error, "access failed: %s", strerror(*path ? errno : ENOENT));
}

bool find_in_path(const char *folders, const char *name, int mode, char *path, size_t size)
{
    struct stat status;

    while (list_next(&folders, ":", path, size))
        if (string_append(path, size, "/%s", name) && access(path, mode) == 0 && stat(path, &status) == 0 &&
            !S_ISDIR(status.st_mode))
            return true;
    return false;
}
