#include "launcher/stats/timestamp.h"

#include "core/util/string.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { MINUTE = 60, HOUR = 60 * MINUTE, DAY = 24 * HOUR, DIGITS_OF_EPOCH = 10 };

#define DIGITS "0123456789"

/* Reads `separator`, unless that is 0, and a number of exactly this many digits. It advances only on success. */
static bool read_digits(const char **at, char separator, int count, int most, int *number)
{
    const char *digit = *at + (separator != '\0');
    int value = 0;

    if (separator && **at != separator)
        return false;
    for (; count > 0; count--, digit++) {
        if (!isdigit((unsigned char)*digit))
            return false;
        value = 10 * value + (*digit - '0');
    }
    if (value > most)
        return false;
    *at = digit;
    *number = value;
    return true;
}

/* strptime and mktime would take longer than all the rest of a line, and neighbouring lines share their hour. */
static int64_t to_seconds(struct tm time, bool is_utc)
{
    static struct {
        int64_t key, start;
        bool is_valid;
    } last = {-1};
    const int64_t key =
        ((((int64_t)time.tm_year * 12 + time.tm_mon) * 32 + time.tm_mday) * 24 + time.tm_hour) * 2 + is_utc;
    const int64_t within_hour = (int64_t)time.tm_min * MINUTE + time.tm_sec;

    if (key != last.key) {
        const int day = time.tm_mday;

        time.tm_min = time.tm_sec = 0;
        time.tm_isdst = -1;
        last.start = is_utc ? timegm(&time) : mktime(&time);
        last.is_valid = time.tm_mday == day;
        last.key = key;
    }
    return last.is_valid ? LARGER(last.start + within_hour, 1) : 0;
}

static void read_clock(const char **at, struct tm *time)
{
    const char *rest = *at;
    int hour = 0;

    if (!read_digits(&rest, *rest == 'T' ? 'T' : ' ', 2, 23, &hour) || !read_digits(&rest, ':', 2, 59, &time->tm_min))
        return;
    time->tm_hour = hour;
    if (read_digits(&rest, ':', 2, 60, &time->tm_sec) && (*rest == '.' || *rest == ','))
        for (rest++; isdigit((unsigned char)*rest);)
            rest++;
    *at = rest;
}

/* 2026-03-01, optionally with a time and then a zone. */
static int64_t read_iso(const char **at)
{
    struct tm time = {0};
    int hours = 0, minutes = 0;

    if (!read_digits(at, 0, 4, 9999, &time.tm_year) || !read_digits(at, '-', 2, 12, &time.tm_mon) ||
        !read_digits(at, '-', 2, 31, &time.tm_mday) || time.tm_mon == 0 || time.tm_year < 1970)
        return 0;
    time.tm_year -= 1900;
    time.tm_mon--;
    read_clock(at, &time);

    const char sign = **at;
    if (sign == 'Z' || starts_with(*at, " UTC"))
        *at += sign == 'Z' ? 1 : strlen(" UTC");
    else if ((sign == '+' || sign == '-') && read_digits(at, sign, 2, 23, &hours))
        read_digits(at, **at == ':' ? ':' : 0, 2, 59, &minutes);
    else
        return to_seconds(time, false);

    const int64_t seconds = to_seconds(time, true);
    return seconds ? seconds - (int64_t)(sign == '-' ? -1 : 1) * (hours * HOUR + minutes * MINUTE) : 0;
}

/* "Mar  1 12:00:00" or "Mar 01 12:00:00" */
static int64_t read_traditional(const char *at, int64_t now)
{
    static const char *const months[] = {"Jan", "Feb", "Mar", "Apr", "May", "Jun",
                                         "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"};
    const time_t tomorrow = now + DAY;
    struct tm time = {0}, latest;

    while (time.tm_mon < 12 && !(*at == *months[time.tm_mon] && starts_with(at, months[time.tm_mon])))
        time.tm_mon++;
    if (time.tm_mon == 12 || at[3] != ' ')
        return 0;
    at += 3 + (at[4] == ' ');
    if (!read_digits(&at, ' ', 2, 31, &time.tm_mday) && !read_digits(&at, ' ', 1, 9, &time.tm_mday))
        return 0;
    read_clock(&at, &time);
    gmtime_r(&tomorrow, &latest);
    time.tm_year = latest.tm_year - (time.tm_mon * 32 + time.tm_mday > latest.tm_mon * 32 + latest.tm_mday);
    return to_seconds(time, false);
}

int64_t read_timestamp(const char *text, int64_t now)
{
    if (isdigit((unsigned char)*text))
        return strspn(text, DIGITS) == DIGITS_OF_EPOCH ? strtoll(text, NULL, 10) : read_iso(&text);

    const int64_t traditional = read_traditional(text, now);
    const char *after_weekday = strchr(text, ' ');
    return traditional || !after_weekday++ ? traditional : read_iso(&after_weekday);
}

/* "7d", "-7d", "7 days ago" and sacct's "now-7days" */
static int64_t read_age(const char *text)
{
    static const struct {
        const char *names;
        int64_t seconds;
    } units[] = {{"s sec second seconds", 1},
                 {"m min minute minutes", MINUTE},
                 {"h hour hours", HOUR},
                 {"d day days", DAY},
                 {"w week weeks", 7 * (int64_t)DAY}};
    char unit[16];

    text += starts_with(text, "now-") ? strlen("now-") : *text == '-';
    const size_t digits = strspn(text, DIGITS);
    const char *rest = text + digits;

    if (digits == 0 || digits >= DIGITS_OF_EPOCH || !list_next(&rest, " ", unit, sizeof unit))
        return -1;
    rest += strspn(rest, " ");
    for (size_t i = 0; i < COUNT_OF(units) && (!*rest || streq(rest, "ago")); i++)
        if (list_has(units[i].names, " ", unit))
            return strtoll(text, NULL, 10) * units[i].seconds;
    return -1;
}

bool parse_since(const char *text, int64_t now, int64_t *since, struct error *error)
{
    const char *rest = text;
    const int64_t age = read_age(text);
    uint64_t epoch = 0;
    struct tm day;

    if (age >= 0) {
        *since = LARGER(now - age, 1);
    } else if (streq(text, "today") || streq(text, "yesterday")) {
        localtime_r(&(time_t){now}, &day);
        day.tm_mday -= streq(text, "yesterday");
        day.tm_hour = day.tm_min = day.tm_sec = 0;
        day.tm_isdst = -1;
        *since = mktime(&day);
    } else if (*text == '@' && parse_number(text + 1, INT64_MAX, &epoch)) {
        *since = (int64_t)epoch;
    } else if ((*since = read_iso(&rest)) == 0 || *rest) {
        return FAIL(error, "takes a time such as 7d, 12h, yesterday, 2026-03-01 or '2026-03-01 14:00', not '%.60s'",
                    text);
    }
    return true;
}
