#include "core/inventory/inventory.h"

#include "core/util/os/file.h"
#include "core/util/string.h"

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

void inventory_read_hccl(struct inventory *inventory)
{
    uint64_t given = 0;

    inventory->hccl.active = true;
    if (parse_number(inventory_value(inventory, "HCCL_IF_BASE_PORT"), UINT16_MAX, &given)) {
        inventory->hccl.taken_port = first_taken(given);
        return;
    }
    for (uint32_t block = 0; block < HCCL_BLOCKS; block++)
        inventory->hccl.taken_blocks |= (uint32_t)(first_taken(HCCL_FIRST_PORT + block * HCCL_BLOCK_SIZE) != 0)
                                        << block;
}
