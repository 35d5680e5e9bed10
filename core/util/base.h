/* Macros and the error value that every other header needs. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE(string, first) __attribute__((format(printf, string, first)))
#define SMALLER(a, b) ((a) < (b) ? (a) : (b))
#define LARGER(a, b) ((a) > (b) ? (a) : (b))

/* The index of something that is not there. */
#define NONE SIZE_MAX

/* What a task or the launcher exits with when comm-tune stops the job: EX_UNAVAILABLE. */
enum { EXIT_STOPPED = 69 };

/* Carries a failure's cause up to the one place that prints. */
struct error {
    char text[1536];
};

void error_set(struct error *error, const char *format, ...) PRINTF_LIKE(2, 3);

/* Records the cause and yields false, so that a function can `return FAIL(...)`. */
#define FAIL(error, ...) (error_set(error, __VA_ARGS__), false)
/* The same for a call that set errno: "CALL failed: REASON". */
void error_set_call(struct error *error, const char *call);
#define FAIL_CALL(error, call) (error_set_call(error, call), false)

#ifdef COMM_TUNE_SANITIZED
enum { IS_SANITIZED = 1 };
#else
enum { IS_SANITIZED = 0 };
#endif

/* For qsort and bsearch, also on structs that start with such a number. */
static inline int compare_uint32(const void *left, const void *right)
{
    const uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;

    return (a > b) - (a < b);
}
