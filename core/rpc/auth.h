/* The step's secret, and the tags that prove knowledge of it. */
#pragma once

#include "core/util/base.h"

enum { SECRET_SIZE = 32, NONCE_SIZE = 16, TAG_SIZE = 16 };

struct secret {
    uint8_t bytes[SECRET_SIZE];
};

struct secret_text {
    char text[2 * SECRET_SIZE + 1];
};

void random_fill(void *bytes, size_t size);
struct secret_text secret_format(const struct secret *secret);
bool secret_parse(const char *text, struct secret *secret);

/* The label keeps a tag from serving any purpose but its own. */
void secret_tag(const struct secret *secret, uint64_t label, const void *bytes, size_t size, uint8_t tag[TAG_SIZE]);
bool secret_check(const struct secret *secret, uint64_t label, const void *bytes, size_t size,
                  const uint8_t tag[TAG_SIZE]);
struct secret secret_derive(const struct secret *secret, const void *bytes, size_t size);
