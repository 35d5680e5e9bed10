#include "core/survey/survey.h"

#include "core/base/string.h"
#include "core/survey/folder.h"

void survey_rdma(struct arena *arena, struct survey *survey, const char *root)
{
    const struct listing devices = list_folder(arena, "%s/sys/class/infiniband", root);

    for (size_t d = 0; d < devices.count; d++) {
        const struct listing ports = list_folder(arena, "%s/sys/class/infiniband/%s/ports", root, devices.names[d]);
        uint64_t number = 0;

        for (size_t p = 0; p < ports.count; p++)
            if (parse_number(ports.names[p], UINT8_MAX, &number))
                *ARENA_PUSH(arena, survey->rdma_ports, survey->rdma_port_count) =
                    (struct rdma_port){.device = devices.names[d], .number = (uint8_t)number};
    }
}
