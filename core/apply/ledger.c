/* An entry is "NAME:HASH" or "NAME:HASH:OLD", with the hash of the new value and the old value in hexadecimal. */
#include "core/apply/ledger.h"

#include "core/base/bitset.h"
#include "core/base/string.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* FNV-1a. It guards against accidents only: the job may do as it likes with its own variables. */
static uint32_t hash(const char *value)
{
    uint32_t sum = 2166136261U;

    for (; *value; value++)
        sum = (sum ^ (unsigned char)*value) * 16777619U;
    return sum;
}

void ledger_set(struct ledger *ledger, const char *name, const char *value)
{
    const char *old = environment_get(ledger->environment, name);
    const size_t size = sizeof ledger->entries, used = strlen(ledger->entries);
    bool fits = true;

    if (value) {
        fits = string_append(ledger->entries, size, "%s%s:%08" PRIx32 "%s", used ? "," : "", name, hash(value),
                             is_empty(old) ? "" : ":");
        for (; fits && !is_empty(old); old++)
            fits = string_append(ledger->entries, size, "%02x", (unsigned char)*old);
    }
    if (!fits)
        ledger->entries[used] = '\0';
    environment_set(ledger->environment, name, value);
}

void ledger_offer(struct ledger *ledger, const char *name, const char *format, ...)
{
    char value[sizeof(struct bitset_text)]; /* a list of NUMA nodes is the longest */
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(value, sizeof value, format, arguments);
    va_end(arguments);
    if (is_empty(environment_get(ledger->environment, name)))
        ledger_set(ledger, name, value);
}

bool ledger_has(const struct ledger *ledger, const char *name)
{
    return list_has(ledger->entries, ",:", name);
}

void ledger_close(const struct ledger *ledger)
{
    if (*ledger->entries)
        environment_set(ledger->environment, LEDGER_VARIABLE, ledger->entries);
}

static const char *decode(char *hex)
{
    size_t length = 0;

    for (const char *at = hex; at[0] && at[1]; at += 2)
        hex[length++] = (char)strtoul((const char[]){at[0], at[1], '\0'}, NULL, 16);
    hex[length] = '\0';
    return hex;
}

void ledger_undo(const struct environment *environment)
{
    const char *recorded = environment_get(environment, LEDGER_VARIABLE);
    char *entries = recorded ? strdup(recorded) : NULL;

    if (!entries)
        return;
    /* Backwards, since a variable may have been changed twice. */
    for (char *rest = entries; rest;) {
        char *old = cut_last(&rest, ',');
        const char *name = strsep(&old, ":");
        const char *sum = strsep(&old, ":");
        const char *value = environment_get(environment, name);

        if (sum && value && strtoul(sum, NULL, 16) == hash(value))
            environment_set(environment, name, old ? decode(old) : NULL);
    }
    environment_set(environment, LEDGER_VARIABLE, NULL);
    free(entries);
}
