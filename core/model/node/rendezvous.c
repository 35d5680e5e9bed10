#include "core/model/node/rendezvous.h"

#include "core/util/string.h"

size_t rendezvous_rank(const struct rendezvous *rendezvous)
{
    uint64_t rank = 0;

    return parse_number(rendezvous->rank.value, UINT32_MAX, &rank) ? (size_t)rank : NONE;
}
