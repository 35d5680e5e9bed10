/*
 * Changes variables, and records each change in COMM_TUNE_APPLIED. A nested step undoes them, so that an outer
 * step's values do not pass for explicit settings.
 */
#pragma once

#include "core/base/environment.h"

#define LEDGER_VARIABLE "COMM_TUNE_APPLIED"

struct ledger {
    const struct environment *environment;
    char entries[32 * 1024];
};

/* A NULL value removes the variable. */
void ledger_set(struct ledger *ledger, const char *name, const char *value);

/* Sets a variable unless it has a value already. */
void ledger_offer(struct ledger *ledger, const char *name, const char *format, ...) PRINTF_LIKE(3, 4);
bool ledger_has(const struct ledger *ledger, const char *name);
void ledger_close(const struct ledger *ledger);

/* Restores each recorded variable, unless the job has changed it since. */
void ledger_undo(const struct environment *environment);
