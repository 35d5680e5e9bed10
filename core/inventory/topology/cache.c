/*
 * Keeps what hwloc found about a node's devices, since it reads the configuration space of every PCI function. Each
 * user has one file, in memory. The drivers are still asked at every launch.
 */
#include "core/inventory/topology/sources.h"

#include "core/runtime/text.h"
#include "core/util/os/file.h"
#include "core/util/string.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { MAX_AGE_S = 3600 };

static void add_value(struct text *state, const char *folder, const char *name)
{
    char value[256];

    read_value(value, sizeof value, "%s/%s", folder, name);
    text_add(state, "%s;", value);
}

static void add_nic(struct text *state, const char *folder)
{
    static const char *const files[] = {"device/current_link_speed", "device/current_link_width", "ports/1/state",
                                        "ports/2/state"};

    for (size_t i = 0; i < COUNT_OF(files); i++)
        add_value(state, folder, files[i]);
}

/* A device that was removed and found again has a new inode. Virtual interfaces come and go, and are in no topology. */
static void add_devices(struct text *state, const char *folder, bool are_nics)
{
    DIR *devices = opendir(folder);

    for (const struct dirent *entry = NULL; devices && (entry = readdir(devices));) {
        const char *path = arena_format(state->arena, "%s/%s", folder, entry->d_name);

        if (*entry->d_name == '.' || (are_nics && access(arena_format(state->arena, "%s/device", path), F_OK) != 0))
            continue;
        text_add(state, "%s %ju;", entry->d_name, (uintmax_t)entry->d_ino);
        if (are_nics)
            add_nic(state, path);
    }
    if (devices)
        closedir(devices);
}

/* Everything that can change hwloc's answer while the node runs. */
static json_t *hardware_state(struct arena *arena)
{
    struct text state = text_new(arena);

    for (char **entry = environ; *entry; entry++)
        if (starts_with(*entry, "HWLOC_"))
            text_add(&state, "%s;", *entry);
    text_append(&state, COMM_TUNE_VERSION ";");
    add_value(&state, "/proc/sys/kernel/random", "boot_id");
    add_value(&state, "/sys/devices/system", "cpu/online");
    add_value(&state, "/sys/devices/system", "node/online");
    add_devices(&state, "/sys/bus/pci/devices", false);
    add_devices(&state, "/sys/class/net", true);
    add_devices(&state, "/sys/class/infiniband", true);
    return json_text(state.string);
}

/* Any user can create a file of that name. */
static json_t *read_own_file(const char *path)
{
    int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct stat status;
    struct error ignored;
    size_t size = 0;
    const bool is_usable = fd >= 0 && fstat(fd, &status) == 0 && S_ISREG(status.st_mode) &&
                           status.st_uid == geteuid() && (status.st_mode & (S_IRWXG | S_IRWXO)) == 0 &&
                           llabs(time(NULL) - status.st_mtime) < MAX_AGE_S;
    char *bytes = is_usable ? read_fd(fd, MAX_TOPOLOGY_FILE, &size, &ignored) : NULL;
    json_t *json = bytes ? json_loadb(bytes, size, 0, NULL) : NULL;

    free(bytes);
    close_fd(&fd);
    return json;
}

/* The file gets its name only once it is whole. */
static void write_own_file(struct arena *arena, const char *path, const char *text)
{
    int fd = open("/dev/shm", O_TMPFILE | O_WRONLY | O_CLOEXEC, S_IRUSR | S_IWUSR);

    if (fd >= 0 && write_all(fd, text, strlen(text))) {
        unlink(path);
        (void)!linkat(AT_FDCWD, arena_format(arena, "/proc/self/fd/%d", fd), AT_FDCWD, path, AT_SYMLINK_FOLLOW);
    }
    close_fd(&fd);
}

static bool restore(const char *path, const json_t *state, struct machine *machine)
{
    json_t *stored = read_own_file(path);
    struct error ignored;
    const bool holds =
        json_equal(json_object_get(stored, "state"), state) && snapshot_from_json(stored, machine, &ignored);

    /* A snapshot fixes the order of its GPUs, which here the drivers have yet to do. */
    for (size_t i = 0; i < machine->topology.gpu_count; i++)
        machine->topology.gpus[i].ordinal = 0;
    json_decref(stored);
    return holds;
}

static void store(struct arena *arena, const char *path, const json_t *state_before, const struct machine *machine)
{
    json_t *snapshot = snapshot_to_json(&(const struct inventory){0}, machine), *state = hardware_state(arena);
    const bool is_steady = json_equal(state, state_before);

    json_object_set_new(snapshot, "state", state);
    const char *text = json_compact(arena, snapshot);
    if (is_steady)
        write_own_file(arena, path, text);
}

bool read_devices_with_cache(struct machine *machine, struct error *error)
{
    struct arena arena = {0};
    const char *path = arena_format(&arena, "/dev/shm/comm-tune-%u.topology", (unsigned)geteuid());
    json_t *state = hardware_state(&arena);
    bool read = restore(path, state, machine);

    if (!read && (read = read_with_hwloc(NULL, true, machine, error)))
        store(&arena, path, state, machine);
    json_decref(state);
    arena_free(&arena);
    return read;
}
