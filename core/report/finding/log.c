#include "core/report/finding/log.h"

#include "core/report/finding/text.h"
#include "core/util/message.h"
#include "core/util/os/file.h"
#include "core/util/string.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <syslog.h>
#include <unistd.h>

const char *verdict_name(enum outcome outcome)
{
    return outcome == OUTCOME_PLAN ? "plan" : outcome == OUTCOME_STOP ? "stop" : "untouched";
}

static bool send_line(int type, const char *line, size_t size)
{
    const struct sockaddr_un log = {AF_UNIX, _PATH_LOG};
    int fd = socket(AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    const bool connected = connect(fd, (const struct sockaddr *)&log, sizeof log) == 0;

    if (connected)
        send(fd, line, size, MSG_NOSIGNAL);
    close_fd(&fd);
    return connected;
}

/* No text can end its field or start another. */
static void add_field(char *line, size_t size, const char *name, const char *text, int longest, bool quoted)
{
    string_append(line, size, " %s=%s", name, quoted ? "\"" : "");
    char *value = line + strlen(line);

    string_append(line, size, "%.*s", longest, is_empty(text) ? "-" : text);
    for (value = make_printable(value); *value; value++)
        if (strchr(quoted ? "\"\\" : "\"\\ =", *value))
            *value = quoted ? '\'' : '?';
    string_append(line, size, "%s", quoted ? "\"" : "");
}

void log_findings(uint32_t job, uint32_t step, enum outcome outcome, struct finding *const *findings, size_t count)
{
    enum { LONGEST_LIST = 2000, LONGEST_MESSAGE = 800 };
    static const int priorities[] = {LOG_INFO, LOG_NOTICE, LOG_WARNING, LOG_ERR};
    char line[2 * LONGEST_LIST + LONGEST_MESSAGE + 256], others[LONGEST_LIST + 1] = "";
    const struct finding *first = findings[0];

    for (size_t i = 1; i < count; i++)
        string_append(others, sizeof others, "%s%s:%s", i > 1 ? ";" : "", finding_name(findings[i]->kind),
                      finding_logged_nodes(findings[i]).text);
    snprintf(line, sizeof line, "<%d>comm-tune[%ld]: job=%u step=%u uid=%ld verdict=%s finding=%s severity=%s",
             LOG_USER | priorities[first->severity], (long)getpid(), job, step, (long)getuid(), verdict_name(outcome),
             finding_name(first->kind), severity_name(first->severity));
    add_field(line, sizeof line, "nodes", finding_logged_nodes(first).text, LONGEST_LIST, false);
    add_field(line, sizeof line, "also", others, LONGEST_LIST, false);
    add_field(line, sizeof line, "message", finding_summary(first).text, LONGEST_MESSAGE, true);
    if (!send_line(SOCK_DGRAM, line, strlen(line)))
        send_line(SOCK_STREAM, line, strlen(line) + 1);
}
