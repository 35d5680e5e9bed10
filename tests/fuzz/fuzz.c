/* One program for all targets. FUZZ_TARGET names the one to run; without it, the program lists them. */
#include "tests/fuzz/fuzz.h"

#include "core/runtime/environment_list.h"
#include "core/util/os/file.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#define TARGET_ROW(name, share, longest) {#name, share, longest, fuzz_##name},

static const struct target {
    const char *name;
    int share, longest;
    void (*run)(char *text, size_t size);
} targets[] = {TARGETS(TARGET_ROW)}, *target;

struct arena arena;
struct error error;

int LLVMFuzzerInitialize(const int *argc, char ***argv)
{
    (void)argc, (void)argv;
    for (target = targets; target < targets + COUNT_OF(targets); target++)
        if (streq(target->name, getenv("FUZZ_TARGET")))
            return 0;
    for (target = targets; target < targets + COUNT_OF(targets); target++)
        printf("%s %d %d\n", target->name, target->share, target->longest);
    exit(getenv("FUZZ_TARGET") != NULL);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    target->run(memcpy(arena_alloc(&arena, size + 1, 1), bytes, size), size);
    arena_free(&arena);
    return 0;
}

char *next_line(char **text)
{
    return arena_copy(&arena, *text ? strsep(text, "\n") : "");
}

struct environment environment_of(const char *lines)
{
    char *block = arena_copy(&arena, lines ? lines : "");
    const size_t size = strlen(block);

    for (char *rest = block; rest;)
        strsep(&rest, "\n");
    return environment_from_block(&arena, block, size);
}

const char *put_file(const char *name, const char *bytes, size_t size)
{
    int fd = open(name, O_WRONLY | O_CREAT, 0600);

    for (const char *slash = strchr(name, '/'); fd < 0 && slash; slash = strchr(slash + 1, '/')) {
        mkdir(arena_format(&arena, "%.*s", (int)(slash - name), name), 0700);
        fd = open(name, O_WRONLY | O_CREAT, 0600);
    }
    /* Some file systems write a file to disk at once if it was emptied first. */
    if (!write_all(fd, bytes, size) || ftruncate(fd, (off_t)size) != 0)
        abort();
    close(fd);
    return name;
}

struct socket_pair open_socket_pair(void)
{
    int fds[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds) != 0)
        abort();
    return (struct socket_pair){fds[0], fds[1]};
}

const struct machine *sample_machine(void)
{
    static const char xml[] =
        "<system><cpu numaid='0' affinity='0f'><pci busid='0:1:0.0' class='0x030200'/>"
        "<pci busid='0:2:0.0' class='0x020700'><nic><net name='mlx5_0'/></nic></pci></cpu>"
        "<cpu numaid='1' affinity='f0'><pci busid='0:3:0.0' class='0x030200'/>"
        "<pci busid='0:4:0.0' class='0x020700'><nic><net name='mlx5_1'/></nic></pci></cpu></system>";
    static struct machine machine;

    if (machine.topology.cpu_count == 0 && !machine_from_bytes(xml, strlen(xml), &machine, &error))
        abort();
    strcpy(machine.topology.gpus[0].name, "GPU-a1");
    strcpy(machine.topology.gpus[1].name, "GPU-a2");
    return &machine;
}
