/* NVML's events. Each number that is written to the FIFO $FAKE_XIDS is an Xid. */
#include "tests/programs/fake_gpu/fake_gpu.h"

#include <stdio.h>
#include <stdlib.h>

int nvmlInit_v2(void)
{
    return 0;
}

int nvmlEventSetCreate(void **events)
{
    *events = getenv("FAKE_XIDS") ? fopen(getenv("FAKE_XIDS"), "r+") : NULL;
    return *events == NULL;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, UNUSED void **device)
{
    return index > 0;
}

int nvmlDeviceRegisterEvents(UNUSED void *device, unsigned long long types, UNUSED void *events)
{
    return types != 8;
}

int nvmlEventSetWait_v2(void *events, unsigned long long event[3], UNUSED unsigned timeout_ms)
{
    char line[16];

    if (!fgets(line, sizeof line, events))
        return 1;
    event[2] = strtoull(line, NULL, 10);
    return 0;
}
