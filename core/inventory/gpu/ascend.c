/* Huawei Ascend. Its NPUs are not enumerated, so tasks are not bound to them. */
#include "core/inventory/gpu/vendor.h"

const struct gpu_vendor gpu_ascend = {
    .name = "ascend",
    .hccl_device = "/dev/davinci_manager",
};
