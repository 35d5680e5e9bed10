#include "launcher/stats/line.h"

#include "core/util/hostlist.h"

#include <ctype.h>
#include <string.h>

#define TAG "comm-tune"
#define BEGINS(text, literal) (strncmp(text, literal, sizeof(literal) - 1) == 0)

enum field {
    JOB,
    STEP,
    UID,
    VERDICT,
    FINDING,
    SEVERITY,
    NODES,
    ALSO,
    MESSAGE,
    EVENT,
    TIME,
    MODE,
    BY,
    LOG,
    COST,
    PAIRS,
    PORTS,
    PASSED,
    EXTRAS,
    SET,
    WOULD_SET,
    REASON,
    FIELDS
};

/* In the order in which they are written. */
static const char *const field_names[FIELDS] = {
    "job",  "step", "uid", "verdict", "finding", "severity", "nodes",  "also",   "message", "event",     "time",
    "mode", "by",   "log", "cost_ms", "pairs",   "ports",    "passed", "extras", "set",     "would_set", "reason"};

bool is_plain_name(const char *name, const char *others)
{
    const char *at = name;

    while (isalnum((unsigned char)*at) || (*at && at > name && strchr(others, *at)))
        at++;
    return !*at && at > name && at - name <= MAX_NODE_NAME;
}

/* Skips "<12>", and the "1 " that follows it in RFC 5424. */
static char *skip_priority(char *text)
{
    char *end = *text == '<' ? strchr(text, '>') : NULL;

    return !end ? text : BEGINS(end, ">1 ") ? end + 3 : end + 1;
}

/* The text after "comm-tune[PID]: ", or RFC 5424's "comm-tune PID - - ". NULL where another program wrote the line. */
static char *find_message(char *text)
{
    char *colon = strchr(text, ':'), *tag = NULL;

    while (colon && colon[1] != ' ')
        colon = strchr(colon + 1, ':');
    if (colon) {
        tag = memrchr(text, ' ', (size_t)(colon - text));
        tag = tag ? tag + 1 : text;
    }
    /* The word may also be part of a message that has no tag before it. */
    if (tag && BEGINS(tag, TAG) && (tag[strlen(TAG)] == '[' || tag + strlen(TAG) == colon) &&
        !memchr(text, '"', (size_t)(tag - text)))
        return colon + 2;
    return NULL;
}

static char *find_rfc5424_message(char *text)
{
    enum { WORDS_BEFORE_TAG = 2, WORDS_BEFORE_MESSAGE = 6 };

    for (int word = 0; text && word < WORDS_BEFORE_MESSAGE; word++) {
        if (word == WORDS_BEFORE_TAG && !BEGINS(text, TAG " "))
            return NULL;
        text = strchr(text, ' ');
        text = text ? text + 1 : NULL;
    }
    return text;
}

/* Returns the text after the name and its '=', or NULL. */
static char *skip_name(char *text, const char *name)
{
    while (*name && *text == *name)
        text++, name++;
    return !*name && *text == '=' ? text + 1 : NULL;
}

/* Cuts the value at `*at` off, and advances to the next field. */
static char *cut_value(char **at)
{
    const bool quoted = **at == '"';
    char *value = *at + quoted, *end = strchrnul(value, quoted ? '"' : ' ');

    if (quoted && (!*end || (end[1] && end[1] != ' ')))
        return NULL;
    *at = end + quoted + (end[quoted] == ' ');
    *end = '\0';
    return value[0] == '-' && !value[1] ? end : value;
}

/* The fields of a later release are skipped. */
static bool split_fields(char *at, char *values[FIELDS])
{
    for (size_t expected = 0; *(at += *at == ' ');) {
        char *value = NULL;
        size_t field = expected, tries = 0;

        for (; tries < FIELDS && !(value = skip_name(at, field_names[field])); tries++)
            field = (field + 1) % FIELDS;
        if (value && values[field])
            return false;
        at = value ? value : at + strspn(at, "abcdefghijklmnopqrstuvwxyz0123456789_");
        if (!value && *at++ != '=')
            return false;

        char *cut = cut_value(&at);
        if (!cut)
            return false;
        if (value)
            values[field] = cut;
        expected = (field + 1) % FIELDS;
    }
    return true;
}

static bool read_u32(const char *text, uint32_t *number)
{
    uint64_t wide = 0;
    const bool valid = parse_number(text, UINT32_MAX, &wide);

    *number = (uint32_t)wide;
    return valid;
}

static bool read_words(char *const values[FIELDS], struct log_line *line)
{
    static const enum outcome outcomes[] = {OUTCOME_PLAN, OUTCOME_UNCHANGED, OUTCOME_STOP};

    for (size_t i = 0; i < COUNT_OF(outcomes) && !line->outcome; i++)
        line->outcome = streq(values[VERDICT], verdict_name(outcomes[i])) ? outcomes[i] : OUTCOME_UNKNOWN;
    while (*values[EVENT] && line->event < LOG_EVENTS && !streq(values[EVENT], log_event_name(line->event)))
        line->event++;
    line->observed = streq(values[MODE], "observe");
    line->by_site = streq(values[BY], "site");
    line->logs_all = streq(values[LOG], "all");
    return line->outcome != OUTCOME_UNKNOWN && line->event < LOG_EVENTS;
}

static bool read_fields(char *message, struct log_line *line)
{
    static char missing[] = "";
    char *values[FIELDS] = {0};
    uint32_t time = 0;

    if (!split_fields(message, values))
        return false;
    for (size_t field = 0; field <= MESSAGE; field++)
        if (!values[field])
            return false;
    /* Without its last field, a line was cut off, perhaps inside the name of a node. */
    line->is_released_format = !values[EVENT];
    if (values[EVENT] && !values[REASON])
        return false;
    for (size_t field = EVENT; field < FIELDS; field++)
        values[field] = values[field] ? values[field] : missing;
    line->has_cost = *values[COST];
    if (!read_u32(values[JOB], &line->job) || !read_u32(values[STEP], &line->step) ||
        !read_u32(values[UID], &line->uid) || (*values[TIME] && !read_u32(values[TIME], &time)) ||
        (line->has_cost && !read_u32(values[COST], &line->cost_ms)))
        return false;
    line->time = time;
    line->finding = values[FINDING];
    line->nodes = values[NODES];
    line->also = values[ALSO];
    line->pairs = values[PAIRS];
    line->ports = values[PORTS];
    line->passed = values[PASSED];
    line->extras = values[EXTRAS];
    line->variables = *values[SET] ? values[SET] : values[WOULD_SET];
    line->reason = values[REASON];
    return read_words(values, line);
}

enum line_kind read_log_line(char *text, size_t length, struct log_line *line)
{
    char *const end = text + length;

    /* A crash leaves NULs in a log file, and an editor may add a byte-order mark. */
    while (text < end && !*text)
        text++;
    text += BEGINS(text, "\xef\xbb\xbf") ? 3 : 0;

    char *start = skip_priority(text);
    const bool is_bare = BEGINS(start, "job="); /* journalctl -o cat */
    char *message = is_bare                            ? start
                    : start > text && start[-1] == ' ' ? find_rfc5424_message(start)
                                                       : find_message(start);

    if (!message || (is_bare && !strstr(message, " verdict=")))
        return LINE_FOREIGN;
    *line = (struct log_line){.timestamp = is_bare ? end : start};
    return message + strlen(message) == end && read_fields(message, line) ? LINE_OURS : LINE_DAMAGED;
}
