#include "core/rpc/auth.h"

#include <endian.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>

void random_fill(void *bytes, size_t size)
{
    if (sodium_init() < 0)
        abort();
    randombytes_buf(bytes, size);
}

struct secret_text secret_format(const struct secret *secret)
{
    struct secret_text out;

    sodium_bin2hex(out.text, sizeof out.text, secret->bytes, SECRET_SIZE);
    return out;
}

bool secret_parse(const char *text, struct secret *secret)
{
    size_t size = 0;

    return text && sodium_init() >= 0 &&
           sodium_hex2bin(secret->bytes, SECRET_SIZE, text, strlen(text), NULL, &size, NULL) == 0 &&
           size == SECRET_SIZE;
}

void secret_tag(const struct secret *secret, uint64_t label, const void *bytes, size_t size, uint8_t tag[TAG_SIZE])
{
    const uint64_t wire_label = htobe64(label);
    crypto_generichash_state state;

    crypto_generichash_init(&state, secret->bytes, SECRET_SIZE, TAG_SIZE);
    crypto_generichash_update(&state, (const uint8_t *)&wire_label, sizeof wire_label);
    crypto_generichash_update(&state, bytes, size);
    crypto_generichash_final(&state, tag, TAG_SIZE);
}

bool secret_check(const struct secret *secret, uint64_t label, const void *bytes, size_t size,
                  const uint8_t tag[TAG_SIZE])
{
    uint8_t expected[TAG_SIZE];

    secret_tag(secret, label, bytes, size, expected);
    return sodium_memcmp(expected, tag, TAG_SIZE) == 0;
}

struct secret secret_derive(const struct secret *secret, const void *bytes, size_t size)
{
    struct secret derived;

    crypto_generichash(derived.bytes, SECRET_SIZE, bytes, size, secret->bytes, SECRET_SIZE);
    return derived;
}
