#include "core/report/finding/log.h"

#include "core/report/finding/blame.h"
#include "core/report/finding/text.h"
#include "core/util/hostlist.h"
#include "core/util/message.h"
#include "core/util/os/file.h"
#include "core/util/string.h"

#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <syslog.h>
#include <time.h>
#include <unistd.h>

const char *verdict_name(enum outcome outcome)
{
    return outcome == OUTCOME_PLAN ? "plan" : outcome == OUTCOME_STOP ? "stop" : "untouched";
}

const char *log_event_name(enum log_event event)
{
    static const char *const names[LOG_EVENTS] = {"launch", "node", "watch"};

    return names[event];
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

/* The longest value of each field. Their sum leaves room for the short fields. */
enum { LONGEST_NODES = 2000, LONGEST_LIST = 800, LONGEST_MESSAGE = 800, LONGEST_PORTS = 400, LONGEST_REASON = 400 };

/* No text can end its field or start another. */
static void add_field(struct log_text *line, const char *name, const char *text, bool quoted)
{
    quoted &= !is_empty(text);
    string_append(line->text, sizeof line->text, " %s=%s", name, quoted ? "\"" : "");
    char *value = line->text + strlen(line->text);

    string_append(line->text, sizeof line->text, "%s", is_empty(text) ? "-" : text);
    for (value = make_printable(value); *value; value++)
        if (strchr(quoted ? "\"\\" : "\"\\ =", *value))
            *value = quoted ? '\'' : '?';
    string_append(line->text, sizeof line->text, "%s", quoted ? "\"" : "");
}

/* Adds all of an item or nothing, since the start of a name could be the name of another node. */
static void add_item(struct line *list, size_t longest, const char *separator, const char *item)
{
    separator = *list->text ? separator : "";
    if (strlen(list->text) + strlen(separator) + strlen(item) <= longest)
        string_append(list->text, sizeof list->text, "%s%s", separator, item);
}

static struct line join(struct strings items, size_t longest, const char *separator)
{
    struct line list = {""};

    for (size_t i = 0; i < items.count; i++)
        add_item(&list, longest, separator, items.items[i]);
    return list;
}

/* A list that is too long keeps its first nodes. */
static struct line logged_nodes(struct strings nodes, size_t longest)
{
    struct line list = node_list_text(&nodes, HOSTLIST_LOG, &(bool){false});

    while (strlen(list.text) > longest) {
        nodes.count = nodes.count * 3 / 4;
        list = node_list_text(&nodes, HOSTLIST_LOG, &(bool){false});
    }
    return list;
}

static struct line other_findings(const struct log_entry *entry)
{
    struct line list = {""};

    for (size_t i = 1; i < entry->finding_count; i++) {
        const struct finding *finding = entry->findings[i];

        add_item(&list, LONGEST_LIST, ";",
                 format_line("%s:%s", finding_name(finding->kind),
                             logged_nodes(nodes_at_fault(finding), LONGEST_LIST / 2).text)
                     .text);
    }
    return list;
}

static struct line pairs_field(const struct log_entry *entry)
{
    struct line list = {""};
    struct node_pair pairs[MAX_NODE_PAIRS];

    for (size_t i = 0; i < entry->finding_count; i++) {
        const size_t count = failed_pairs(entry->findings[i], pairs);
        struct line items = {""};

        for (size_t j = 0; j < count; j++)
            add_item(&items, LONGEST_LIST / 2, ",", format_line("%s/%s", pairs[j].first, pairs[j].second).text);
        if (*items.text)
            add_item(&list, LONGEST_LIST, ";",
                     format_line("%s:%s", finding_name(entry->findings[i]->kind), items.text).text);
    }
    return list;
}

static bool add_port(struct line *list, const char *node, const char *owner, const char *device)
{
    if (!device || strchr(device, ',') || !streq(node, owner))
        return false;
    const struct line item = format_line("%s/%s", node, device);

    if (!list_has(list->text, ",", item.text))
        add_item(list, LONGEST_PORTS, ",", item.text);
    return true;
}

/* The details have each node's own name for a port, and the summary has the first node's. */
static void add_ports(struct line *list, const struct finding *finding, const char *node)
{
    bool has_port = false;

    for (size_t i = 0; i < finding->detail_count; i++) {
        const struct fact *fact = &finding->details[i];

        has_port |= add_port(list, node, fact->node, fact->device);
        has_port |= add_port(list, node, fact->peer, fact->peer_device);
    }
    if (!has_port)
        add_port(list, node, node, finding->summary.device);
}

static struct line ports_field(const struct log_entry *entry)
{
    struct line list = {""};
    struct node_pair pairs[MAX_NODE_PAIRS];

    for (size_t i = 0; i < entry->finding_count; i++) {
        const struct finding *finding = entry->findings[i];
        const struct strings nodes = nodes_at_fault(finding);
        const size_t pair_count = failed_pairs(finding, pairs);

        for (size_t j = 0; blame_scope(finding->kind) >= BLAME_NODE && j < SMALLER(nodes.count, MAX_NODE_PAIRS); j++)
            add_ports(&list, finding, nodes.items[j]);
        for (size_t j = 0; j < pair_count; j++) {
            add_ports(&list, finding, pairs[j].first);
            add_ports(&list, finding, pairs[j].second);
        }
    }
    return list;
}

/* The fields of release 0.2.0 come first, and keep their order. */
static void add_released_fields(struct log_text *line, const struct log_entry *entry)
{
    static const int priorities[] = {LOG_INFO, LOG_NOTICE, LOG_WARNING, LOG_ERR};
    const struct finding *first = entry->finding_count ? entry->findings[0] : NULL;
    const enum severity severity = first ? first->severity : SEVERITY_INFO;
    struct line message = first ? finding_summary(first) : (struct line){"no findings"};

    message.text[LONGEST_MESSAGE] = '\0';
    snprintf(line->text, sizeof line->text,
             "<%d>comm-tune[%ld]: job=%u step=%u uid=%ld verdict=%s finding=%s severity=%s",
             LOG_USER | priorities[severity], (long)getpid(), entry->job, entry->step, (long)getuid(),
             verdict_name(entry->outcome), first ? finding_name(first->kind) : "-", severity_name(severity));
    add_field(line, "nodes", first ? logged_nodes(nodes_at_fault(first), LONGEST_NODES).text : "", false);
    add_field(line, "also", other_findings(entry).text, false);
    add_field(line, "message", message.text, true);
}

struct log_text format_log_entry(const struct log_entry *entry)
{
    const struct launch_summary *summary = entry->summary ? entry->summary : &(const struct launch_summary){0};
    const struct options *options = summary->options;
    struct log_text line;

    add_released_fields(&line, entry);
    string_append(line.text, sizeof line.text, " event=%s time=%lld", log_event_name(entry->event),
                  (long long)time(NULL));
    if (options)
        string_append(line.text, sizeof line.text, " mode=%s by=%s log=%s cost_ms=%u", mode_name(options->mode),
                      options->site_enabled ? "site" : "job", options->logs_all ? "all" : "findings", summary->cost_ms);
    add_field(&line, "pairs", pairs_field(entry).text, false);
    add_field(&line, "ports", ports_field(entry).text, false);
    if (options) {
        add_field(&line, "passed", logged_nodes(summary->passed, LONGEST_LIST).text, false);
        add_field(&line, "extras", join(summary->extras, LONGEST_LIST, ",").text, false);
        add_field(&line, options->mode == MODE_OBSERVE ? "would_set" : "set",
                  join(summary->variables, LONGEST_LIST, " ").text, true);
    }
    /* Always the last, so that a reader can tell a whole line from one that was cut. */
    add_field(&line, "reason", join(summary->reasons, LONGEST_REASON, "; ").text, true);
    return line;
}

void write_log_entry(const struct log_entry *entry)
{
    const struct log_text line = format_log_entry(entry);

    if (!send_line(SOCK_DGRAM, line.text, strlen(line.text)))
        send_line(SOCK_STREAM, line.text, strlen(line.text) + 1);
}

void log_finding(enum log_event event, uint32_t job, uint32_t step, enum outcome outcome, struct finding *finding)
{
    write_log_entry(&(const struct log_entry){event, job, step, outcome, &finding, 1});
}
