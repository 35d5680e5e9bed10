/* An image is a folder or a SIF file. A SIF file keeps a copy of its scripts outside its compressed file system. */
#include "core/inventory/container/apptainer.h"

#include "core/inventory/program/program.h"
#include "core/runtime/json.h"
#include "core/runtime/text.h"
#include "core/util/os/file.h"

#include <endian.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

enum { MAX_DESCRIPTORS = 64, MAX_METADATA_SIZE = 1024 * 1024 };

/* Little-endian. */
struct __attribute__((packed)) sif_header {
    char launch_script[32], magic[10], other[46];
    uint64_t descriptor_count, descriptor_offset;
};

struct __attribute__((packed)) sif_descriptor {
    uint32_t type;
    uint8_t is_used;
    uint32_t id, group, link;
    uint64_t offset, size, other[5];
    char name[128], extra[384];
};

static bool read_at(int fd, void *bytes, size_t size, uint64_t offset)
{
    return offset <= INT64_MAX && pread(fd, bytes, size, (off_t)offset) == (ssize_t)size;
}

static json_t *read_sif_metadata(struct arena *arena, int fd)
{
    struct sif_header header;
    struct sif_descriptor descriptor;

    if (!read_at(fd, &header, sizeof header, 0) || memcmp(header.magic, "SIF_MAGIC", sizeof header.magic) != 0)
        return NULL;
    for (uint64_t i = 0; i < SMALLER(le64toh(header.descriptor_count), MAX_DESCRIPTORS); i++) {
        if (!read_at(fd, &descriptor, sizeof descriptor, le64toh(header.descriptor_offset) + i * sizeof descriptor))
            return NULL;
        const uint64_t size = le64toh(descriptor.size);

        if (!descriptor.is_used || size > MAX_METADATA_SIZE ||
            strncmp(descriptor.name, "inspect-metadata.json", sizeof descriptor.name) != 0)
            continue;
        char *text = arena_alloc(arena, size + 1, 1);
        return read_at(fd, text, size, le64toh(descriptor.offset)) ? json_loadb(text, size, 0, NULL) : NULL;
    }
    return NULL;
}

struct strings read_image_scripts(struct arena *arena, const char *image)
{
    /* From a Docker image's ENV, and from a definition's %environment and %post. */
    static const char *const names[] = {"10-docker.sh", "10-docker2singularity.sh", "90-environment.sh",
                                        "91-environment.sh"};
    int fd = open(image, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    json_t *metadata = read_sif_metadata(arena, fd);
    const json_t *copies =
        json_object_get(json_object_get(json_object_get(metadata, "data"), "attributes"), "environment");
    struct strings scripts = {0};

    close_fd(&fd);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const char *path = arena_format(arena, "/.singularity.d/env/%s", names[i]);
        const char *script =
            json_get_text(arena, copies, path, read_script(arena, arena_format(arena, "%s%s", image, path)));

        if (script)
            strings_add(arena, &scripts, script);
    }
    json_decref(metadata);
    return scripts;
}
