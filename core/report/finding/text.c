#include "core/report/finding/text.h"

#include "core/util/hostlist.h"
#include "core/util/message.h"

#include <stdarg.h>
#include <string.h>

static const struct {
    const char *text, *unit, *cause, *advice;
} texts[] = {
#define TEXT(id, ...) [FACT_##id] = {__VA_ARGS__},
#include "core/model/facts.def"
#undef TEXT
};

struct line format_line(const char *format, ...)
{
    struct line line;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(line.text, sizeof line.text, format, arguments);
    va_end(arguments);
    return line;
}

const char *fact_unit(const struct fact *fact)
{
    return texts[fact->kind].unit;
}

struct line rate_text(double mbps)
{
    return mbps >= 999.5 ? format_line("%.4g Gb/s", (double)(int64_t)(mbps / 10 + 0.5) / 100)
                         : format_line("%.3g Mb/s", mbps);
}

struct line call_error_text(const struct call_error *error)
{
    const char *text = error->text ? error->text : "";

    return error->call ? format_line("%s failed: %s", error->call, text) : format_line("%s", text);
}

struct line node_list_text(const struct strings *nodes, enum hostlist_form form, bool *is_whole)
{
    struct line line = {""};
    FILE *out = fmemopen(line.text, sizeof line.text - 1, "w");

    *is_whole = out && hostlist_print(out, nodes, form);
    if (out)
        fclose(out);
    return line;
}

/* As the user wrote it: Open MPI's files have no prefix. */
static struct line setting_text(const struct setting *setting)
{
    const bool is_parameter = setting->file && !setting->of_profile && starts_with(setting->name, "OMPI_MCA_");

    const size_t length = SMALLER(strcspn(setting->value, "\r"), 200);

    return format_line("%s=%.*s%s (from %s)", setting->name + (is_parameter ? strlen("OMPI_MCA_") : 0), (int)length,
                       setting->value, setting->value[length] == '\r' ? "\\r" : "",
                       setting->file     ? setting->file
                       : setting->origin ? setting->origin
                                         : "the environment");
}

static struct line pairs_text(const struct finding *finding)
{
    const size_t more = finding->failed_pairs - 1;

    if (finding->pair_count == 0)
        return format_line("the nodes");
    struct line line = format_line("%.200s and %.200s", finding->pairs[0].first, finding->pairs[0].second);

    if (more > 0)
        string_append(line.text, sizeof line.text, " (and %zu more pair%s)", more, more > 1 ? "s" : "");
    return line;
}

static struct line member_text(const struct finding *finding, const struct fact *fact, const char *key)
{
    const char *const strings[][2] = {
        {"node", fact->node},       {"peer", fact->peer},
        {"device", fact->device},   {"peer_device", fact->peer_device},
        {"address", fact->address}, {"subnet", fact->subnet},
        {"name", fact->name},       {"alternative", fact->alternative},
        {"found", fact->found},     {"wanted", fact->wanted},
    };
    const struct setting *setting = fact->setting;
    const double number = streq(key, "measured") ? fact->measured : fact->expected;
    bool is_whole = false;

    for (size_t i = 0; i < COUNT_OF(strings); i++)
        if (streq(key, strings[i][0]) && strings[i][1])
            return format_line("%.400s", strings[i][1]);
    if (streq(key, "measured") || streq(key, "expected"))
        return streq(fact_unit(fact), "Mb/s") ? rate_text(number)
                                              : format_line("%.*f", streq(fact_unit(fact), "s"), number);
    if (streq(key, "port") || (streq(key, "others") && fact->others > 0))
        return format_line("%u", streq(key, "port") ? fact->port : fact->others);
    if (streq(key, "error"))
        return call_error_text(&fact->error);
    if (streq(key, "setting") && setting)
        return setting_text(setting);
    if (streq(key, "unset") && setting && setting->origin)
        return format_line("remove %s from %s", setting->name, setting->origin);
    if (streq(key, "unset") && setting)
        return setting->file ? format_line("remove its line from %s", setting->file)
                             : format_line("unset %s", setting->name);
    if (streq(key, "line") && setting)
        return setting->line ? format_line("line %u of %s", setting->line, setting->file)
                             : format_line("the line that sets %s", setting->name);
    if (streq(key, "pairs"))
        return pairs_text(finding);
    if (streq(key, "where"))
        return finding->nodes.count > 0
                   ? format_line("on %s", node_list_text(&finding->nodes, HOSTLIST_BRIEF, &is_whole).text)
                   : format_line("between %s", pairs_text(finding).text);
    if (streq(key, "nodes"))
        return node_list_text(&finding->nodes, HOSTLIST_BRIEF, &is_whole);
    if (!streq(key, "exclude") || finding->nodes.count == 0 || finding->on_all_nodes)
        return (struct line){""};
    const struct line nodes = node_list_text(&finding->nodes, HOSTLIST_BRIEF, &is_whole);

    return is_whole ? format_line("--exclude=%s", nodes.text)
                    : format_line("--exclude with the nodes that report=FILE lists");
}

/* Under `observe` nothing is changed, so no text may say that something was. */
static struct line as_observed(const char *template)
{
    static const char *const phrases[][2] = {{"falling back to", "repair would use"},
                                             {"is not used", "would not be used by repair"},
                                             {"comm-tune then", "with --comm-tune, comm-tune then"}};

    for (size_t i = 0; i < COUNT_OF(phrases); i++) {
        const char *found = strstr(template, phrases[i][0]);

        if (found)
            return format_line("%.*s%s%s", (int)(found - template), template, phrases[i][1],
                               found + strlen(phrases[i][0]));
    }
    return format_line("%s", template);
}

static struct line expand(const struct finding *finding, const struct fact *fact, const char *template)
{
    const struct line observed = finding->is_observed && template ? as_observed(template) : (struct line){""};
    struct line line = {""};
    size_t optional_start = 0;
    bool lacks_member = false;

    for (const char *at = template && !finding->is_observed ? template : observed.text; *at; at++) {
        if (*at == '[') {
            optional_start = strlen(line.text);
            lacks_member = false;
        } else if (*at == ']') {
            line.text[lacks_member ? optional_start : strlen(line.text)] = '\0';
        } else if (*at == '{') {
            const int length = (int)strcspn(at + 1, "}");
            const struct line member = member_text(finding, fact, format_line("%.*s", length, at + 1).text);

            lacks_member |= !*member.text;
            string_append(line.text, sizeof line.text, "%s", member.text);
            at += length + 1;
        } else {
            string_append(line.text, sizeof line.text, "%c", *at);
        }
    }
    make_printable(line.text);
    return line;
}

struct line finding_summary(const struct finding *finding)
{

    return expand(finding, &finding->summary, texts[finding->summary.kind].text);
}

struct line finding_first_line(const struct finding *finding, enum outcome outcome)
{
    const bool stop = outcome == OUTCOME_STOP;
    const bool unchecked = finding->kind == FINDING_NOT_CHECKED || finding->kind == FINDING_BAD_CONFIG;

    return format_line("comm-tune: %s: %.1800s%s [%s]",
                       severity_name(stop ? SEVERITY_ERROR : SMALLER(finding->severity, SEVERITY_WARNING)),
                       finding_summary(finding).text,
                       stop                                   ? ", so the job was not started"
                       : unchecked && outcome != OUTCOME_PLAN ? ", so the job starts without checks or tuning"
                                                              : "",
                       finding_name(finding->kind));
}

struct line finding_detail(const struct finding *finding, size_t index)
{
    return expand(finding, &finding->details[index], texts[finding->details[index].kind].text);
}

struct line finding_cause(const struct finding *finding)
{
    return expand(finding, &finding->summary, texts[finding->cause ? finding->cause : finding->summary.kind].cause);
}

struct line finding_advice(const struct finding *finding)
{
    return expand(finding, &finding->summary, texts[finding->summary.kind].advice);
}
