#include "core/survey/survey.h"

#include "core/base/file.h"
#include "core/base/string.h"

static uint16_t first_taken(uint64_t base)
{
    for (uint64_t port = base; port < base + HCCL_BLOCK_SIZE && port <= UINT16_MAX; port++) {
        int fd = listen_on_port((uint16_t)port);

        if (fd < 0)
            return (uint16_t)port;
        close_fd(&fd);
    }
    return 0;
}

void survey_hccl(struct survey *survey)
{
    uint64_t given = 0;

    survey->hccl.active = true;
    if (parse_number(survey_value(survey, "HCCL_IF_BASE_PORT"), UINT16_MAX, &given)) {
        survey->hccl.taken_port = first_taken(given);
        return;
    }
    for (uint32_t block = 0; block < HCCL_BLOCKS; block++)
        survey->hccl.taken_blocks |= (uint32_t)(first_taken(HCCL_FIRST_PORT + block * HCCL_BLOCK_SIZE) != 0) << block;
}
