/* An entry is "NAME:HASH" or "NAME:HASH:OLD", with the hash of the new value and the old value in hexadecimal. */
#include "core/bind/undo_log.h"

#include "core/util/bitset.h"
#include "core/util/string.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* FNV-1a. It guards against accidents only: the job can change its own variables anyway. */
static uint32_t hash(const char *value)
{
    uint32_t sum = 2166136261U;

    for (; *value; value++)
        sum = (sum ^ (unsigned char)*value) * 16777619U;
    return sum;
}

static void set(struct undo_log *undo_log, const char *name, const char *value)
{
    const char *old = environment_get(undo_log->environment, name);
    const size_t size = sizeof undo_log->entries, used = strlen(undo_log->entries);
    bool fits = true;

    if (value) {
        fits = string_append(undo_log->entries, size, "%s%s:%08" PRIx32 "%s", used ? "," : "", name, hash(value),
                             is_empty(old) ? "" : ":");
        for (; fits && !is_empty(old); old++)
            fits = string_append(undo_log->entries, size, "%02x", (unsigned char)*old);
    }
    if (!fits)
        undo_log->entries[used] = '\0';
    environment_set(undo_log->environment, name, value);
}

struct variable_name {
    char text[256];
};

static struct variable_name prefixed(const char *prefix, const char *name)
{
    struct variable_name full;

    snprintf(full.text, sizeof full.text, "%sENV_%s", prefix, name);
    return full;
}

void undo_log_set_in_container(struct undo_log *undo_log, const char *name, const char *value)
{
    const struct variable_name older = prefixed("SINGULARITY", name);

    /* Apptainer would evaluate these as a shell does. */
    if (!value || strpbrk(value, "$`"))
        return;
    set(undo_log, prefixed("APPTAINER", name).text, value);
    if (undo_log->container.is_singularity || environment_get(undo_log->environment, older.text))
        set(undo_log, older.text, value);
}

void undo_log_set(struct undo_log *undo_log, const char *name, const char *value)
{
    set(undo_log, name, value);
    if (undo_log->container.kind == CONTAINER_CLEAN)
        undo_log_set_in_container(undo_log, name, value);
}

void undo_log_offer(struct undo_log *undo_log, const char *name, const char *format, ...)
{
    char value[sizeof(struct bitset_text)]; /* a list of NUMA nodes is the longest */
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(value, sizeof value, format, arguments);
    va_end(arguments);
    if (is_empty(environment_get(undo_log->environment, name)))
        set(undo_log, name, value);
    if (undo_log->container.kind == CONTAINER_CLEAN &&
        !environment_get(undo_log->environment, prefixed("APPTAINER", name).text) &&
        !environment_get(undo_log->environment, prefixed("SINGULARITY", name).text))
        undo_log_set_in_container(undo_log, name, value);
}

bool undo_log_has(const struct undo_log *undo_log, const char *name)
{
    return list_has(undo_log->entries, ",:", name);
}

void undo_log_close(const struct undo_log *undo_log)
{
    if (*undo_log->entries)
        environment_set(undo_log->environment, UNDO_LOG_VARIABLE, undo_log->entries);
}

static const char *decode(char *hex)
{
    size_t length = 0;

    for (const char *at = hex; at[0] && at[1]; at += 2)
        hex[length++] = (char)strtoul((const char[]){at[0], at[1], '\0'}, NULL, 16);
    hex[length] = '\0';
    return hex;
}

void undo_log_restore(const struct environment *environment)
{
    const char *recorded = environment_get(environment, UNDO_LOG_VARIABLE);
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
    environment_set(environment, UNDO_LOG_VARIABLE, NULL);
    free(entries);
}
