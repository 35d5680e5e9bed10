/* In a file of its own, so that a test can link a helper of another version. */
#include "core/rpc/messages.h"

#ifndef PROTOCOL_VERSION
#define PROTOCOL_VERSION 5
#endif

const uint32_t protocol_version = PROTOCOL_VERSION;
