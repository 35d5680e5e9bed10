#include "core/rpc/request.h"

#include "core/runtime/environment_list.h"
#include "core/util/os/file.h"
#include "core/util/os/process.h"

#include <stdlib.h>
#include <string.h>

bool request_read(struct arena *arena, void *request, size_t request_size, struct environment *job, struct error *error)
{
    enum { MAX_REQUEST = 16 * 1024 * 1024 };
    const struct request_header expected = {COMM_TUNE_VERSION, (uint32_t)request_size, sizeof(struct node_plan)};
    size_t size = 0;
    char *bytes = read_fd(CHILD_REQUEST_FD, MAX_REQUEST, &size, error);

    if (!bytes)
        return FAIL(error, "cannot read the job's environment: %s", error->text);
    const bool valid = size >= request_size && memcmp(bytes, &expected, sizeof expected) == 0;
    if (valid) {
        memcpy(request, bytes, request_size);
        *job = environment_from_block(arena, bytes + request_size, size - request_size);
    }
    free(bytes);
    return valid || FAIL(error, "the plugin and the helper come from different builds");
}
