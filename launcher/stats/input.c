/* Splits a file into lines. */
#include "launcher/stats/stats.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

static void add_result(struct stats *stats, enum line_kind kind, const struct log_line *line)
{
    stats->damaged_lines += kind == LINE_DAMAGED;
    if (kind == LINE_OURS)
        stats_add(stats, line);
}

/* journalctl -o json. The journal has the sender's user from the kernel, so there it cannot be forged. */
static void add_journal_entry(struct stats *stats, const char *text)
{
    json_t *entry = json_loads(text, 0, NULL);
    struct arena scratch = {0};
    char *message = arena_copy(&scratch, json_get_text(&scratch, entry, "MESSAGE", ""));
    struct log_line line;
    uint64_t number = 0;

    if (!entry || streq(json_get_text(&scratch, entry, "SYSLOG_IDENTIFIER", ""), "comm-tune")) {
        const enum line_kind kind = read_log_line(message, strlen(message), &line);

        if (parse_number(json_get_text(&scratch, entry, "_UID", ""), UINT32_MAX, &number))
            line.uid = (uint32_t)number;
        if (parse_number(json_get_text(&scratch, entry, "__REALTIME_TIMESTAMP", ""), INT64_MAX, &number))
            line.time = (int64_t)(number / 1000000);
        line.timestamp = "";
        add_result(stats, kind == LINE_FOREIGN ? LINE_DAMAGED : kind, &line);
    }
    arena_free(&scratch);
    json_decref(entry);
}

void stats_add_text(struct stats *stats, char *text, size_t length)
{
    struct log_line line;

    while (length > 0 && (text[length - 1] == '\r' || text[length - 1] == '\0'))
        length--;
    text[length] = '\0';
    stats->lines++;
    if (length > MAX_LOG_LINE)
        stats->damaged_lines += memmem(text, length, "comm-tune", strlen("comm-tune")) != NULL;
    else if (*text != '{')
        add_result(stats, read_log_line(text, length, &line), &line);
    else if (strstr(text, "\"comm-tune\""))
        add_journal_entry(stats, text);
}

static bool is_plain_text(const char *start, size_t length, struct error *error)
{
    static const struct {
        const char *magic, *format, *command;
    } formats[] = {{"\x1f\x8b", "compressed with gzip", "zcat -f"},
                   {"\xfd"
                    "7zXZ",
                    "compressed with xz", "xzcat"},
                   {"\x28\xb5\x2f\xfd", "compressed with zstd", "zstdcat"},
                   {"BZh9", "compressed with bzip2", "bzcat"},
                   {"LPKSHHRH", "a binary journal", "journalctl --file"},
                   {"\xff\xfe", "in UTF-16", "iconv -f UTF-16"},
                   {"\xfe\xff", "in UTF-16", "iconv -f UTF-16"}};

    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (length >= strlen(formats[i].magic) && memcmp(start, formats[i].magic, strlen(formats[i].magic)) == 0)
            return FAIL(error, "it is %s; try: %s FILE | comm-tune stats", formats[i].format, formats[i].command);
    return true;
}

/* Not getline(3), which would hold a line of any length. */
bool stats_read(struct stats *stats, int fd, struct error *error)
{
    static char buffer[4 * MAX_LOG_LINE];
    size_t held = 0;

    for (bool is_first = true;; is_first = false) {
        const ssize_t got = TEMP_FAILURE_RETRY(read(fd, buffer + held, sizeof buffer - held - 1));

        if (got < 0)
            return FAIL_CALL(error, "read");
        if (got == 0 && held > 0)
            stats_add_text(stats, buffer, held);
        if (got == 0)
            return true;
        if (is_first && !is_plain_text(buffer, (size_t)got, error))
            return false;

        char *start = buffer, *const end = buffer + held + got;
        for (char *newline = NULL; (newline = memchr(start, '\n', (size_t)(end - start))); start = newline + 1)
            stats_add_text(stats, start, (size_t)(newline - start));
        /* Enough of a long line is kept to see that it is too long. */
        held = SMALLER((size_t)(end - start), 2 * (size_t)MAX_LOG_LINE);
        memmove(buffer, start, held);
    }
}
