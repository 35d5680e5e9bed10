/* The hosts that mpirun will start its daemons on. */
#include "launcher/launch/launch.h"

#include "core/inventory/inventory.h"
#include "core/libraries/library.h"
#include "core/runtime/text.h"
#include "core/spawn/session_env.h"
#include "core/util/clock.h"
#include "core/util/hostlist.h"
#include "core/util/os/file.h"
#include "core/util/string.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MAX_HOST_FILE = 16 * 1024 * 1024, MOST_CHECKED = 128 };

static bool is_this_host(const char *name)
{
    char own[256] = "";

    gethostname(own, sizeof own - 1);
    return streq(name, "localhost") || starts_with(name, "127.") || streq(name, own) ||
           (starts_with(own, name) && own[strlen(name)] == '.');
}

/* "n1:4" in a list, and "n1 slots=4" in a file. Relative hosts ("+n2") and exclusions are mpirun's business. */
static void add_host(struct launch *launch, struct mpirun_hosts *hosts, const char *entry)
{
    const bool has_slots = strchr(entry, ':') == strrchr(entry, ':');
    const char *name =
        arena_format(launch->arena, "%.*s", (int)strcspn(entry, has_slots ? ": \t\r#" : " \t\r#"), entry);

    if (!*name || strchr("+^!-", *name) || strchr(name, '[') || is_this_host(name))
        return;
    for (size_t i = 0; i < SMALLER(hosts->count, MOST_CHECKED); i++)
        if (streq(hosts->names[i], name))
            return;
    *ARENA_PUSH(launch->arena, hosts->names, hosts->count) = name;
}

static void add_hosts(struct launch *launch, struct mpirun_hosts *hosts, const char *list, const char *separators)
{
    char entry[512];

    while (list_next(&list, separators, entry, sizeof entry))
        add_host(launch, hosts, trim(entry));
}

bool find_hosts(struct launch *launch, struct mpirun_hosts *hosts, struct error *error)
{
    const char *allocation = getenv("SLURM_JOB_ID") ? getenv("SLURM_JOB_NODELIST") : NULL;
    const char *value = NULL;
    struct strings nodes = {0};

    hosts->by_slurm = allocation && list_allows(mpirun_parameter(launch, "plm"), "slurm");
    for (size_t i = 0; (value = mpirun_option(launch, "H host", i)); i++)
        add_hosts(launch, hosts, value, ",");
    /* With both, the list picks among the file's hosts. */
    const bool listed = mpirun_option(launch, "H host", 0) != NULL;
    for (size_t i = 0; !listed && (value = mpirun_option(launch, "hostfile machinefile default-hostfile", i)); i++) {
        char *text = read_file(value, MAX_HOST_FILE, NULL, error);

        if (!text)
            return FAIL(error, "cannot read the host file %.300s: %.300s", value, error->text);
        add_hosts(launch, hosts, text, "\n");
        free(text);
    }
    if (!listed && hosts->count == 0 && allocation && hostlist_expand(launch->arena, allocation, &nodes, error))
        for (size_t i = 0; i < nodes.count; i++)
            add_host(launch, hosts, nodes.items[i]);
    return true;
}

static const char *interfaces_outside(struct arena *arena, const struct inventory *own, const struct address *range)
{
    struct text names = text_new(arena);

    for (size_t i = 0; i < own->interface_count; i++) {
        bool inside = own->interfaces[i].loopback, addressed = false;

        for (const struct endpoint *endpoint = own->endpoints; endpoint < own->endpoints + own->endpoint_count;
             endpoint++) {
            inside |= endpoint->interface == i && address_within(&endpoint->address, range);
            addressed |= endpoint->interface == i && !address_needs_scope(&endpoint->address);
        }
        if (addressed && !inside)
            text_item(&names, ",", own->interfaces[i].name);
    }
    return names.string;
}

struct daemon_network daemon_network(struct arena *arena, const struct mpirun_hosts *hosts)
{
    enum { WIDEST_PREFIX = 9 };
    struct inventory own = {0};
    struct address range = {0};
    struct error ignored;

    inventory_read_interfaces(arena, &own, &ignored);
    for (size_t i = 0; i < hosts->count; i++) {
        const struct address host =
            resolve_name(strchr(hosts->names[i], '@') ? strchr(hosts->names[i], '@') + 1 : hosts->names[i]);
        const struct address source = host.family == AF_INET ? route_source(&host) : (struct address){0};
        const size_t endpoint = inventory_find_endpoint(&own, &source);

        if (endpoint == NONE)
            return (struct daemon_network){0};
        if (address_is_loopback(&host))
            continue;
        if (range.family == AF_UNSPEC)
            range = own.endpoints[endpoint].address;
        while (range.prefix >= WIDEST_PREFIX && !(address_within(&host, &range) && address_within(&source, &range)))
            range.prefix--;
    }
    /* Open MPI mishandles a range of one address. */
    range.prefix = SMALLER(range.prefix, 31);
    if (range.prefix < WIDEST_PREFIX)
        return (struct daemon_network){0};
    return (struct daemon_network){arena_copy(arena, address_subnet(&range).text),
                                   interfaces_outside(arena, &own, &range)};
}

static void add_words(struct arena *arena, struct arguments *arguments, const char *words)
{
    char word[1024];

    while (list_next(&words, " \t", word, sizeof word) && !streq(word, ":"))
        arguments_add(arena, arguments, arena_copy(arena, word));
}

/* The same remote shell as mpirun's, but one that asks no questions. The path is comm-tune's own, and is quoted. */
static struct arguments remote_test(struct launch *launch, const char *host, uint32_t seconds)
{
    const char *agent = mpirun_parameter(launch, "plm_rsh_agent plm_ssh_agent orte_rsh_agent");
    struct arena *arena = launch->arena;
    struct arguments command = {0};

    add_words(arena, &command, agent);
    if (command.count == 0)
        arguments_add(arena, &command, "ssh");
    add_words(arena, &command, mpirun_parameter(launch, "plm_rsh_args plm_ssh_args"));
    if (streq(path_name(command.items[0]), "ssh"))
        ARGUMENTS_ADD(arena, &command, "-x", "-oBatchMode=yes", arena_format(arena, "-oConnectTimeout=%u", seconds));
    ARGUMENTS_ADD(arena, &command, host,
                  arena_format(arena, "test -x %s || echo comm-tune-is-missing", shell_quote(arena, launch->self)));
    return command;
}

/* Anything else, such as a password that is wanted, is for mpirun's own ssh to sort out. */
static const char *sign_of_no_way(struct arena *arena, const struct command *test)
{
    static const char *const signs[] = {"Could not resolve", "connect to host"};

    for (size_t i = 0; test->status == 255 && i < COUNT_OF(signs); i++) {
        const char *sign = strstr(test->output, signs[i]);

        if (sign)
            return arena_format(arena, "%.*s", (int)strcspn(sign, "\r\n"), sign);
    }
    return NULL;
}

/* mpirun needs no ssh for another name or address of its own host. */
static bool leads_here(struct arena *arena, const char *name)
{
    const struct address address = resolve_name(name);
    struct inventory own = {0};
    struct error ignored;

    return inventory_read_interfaces(arena, &own, &ignored) && inventory_find_endpoint(&own, &address) != NONE;
}

/* A host file may hold more hosts than the job takes, and mpirun starts a daemon on each all the same. */
bool check_hosts(struct launch *launch, const struct mpirun_hosts *hosts, struct error *error)
{
    const uint32_t timeout = deadlines_from(launch->request.job_config.options.timeout_ms, 0).reply;
    const int64_t deadline = now_ms() + 2 * (int64_t)timeout;
    const size_t count = hosts->by_slurm ? 0 : SMALLER(hosts->count, MOST_CHECKED);
    struct arena *arena = launch->arena;
    struct command *tests = ARENA_NEW(arena, struct command, count);
    struct strings unreachable = {0}, lacking = {0};
    const char *cause = NULL;

    for (size_t i = 0; i < count; i++) {
        const struct arguments command = remote_test(launch, hosts->names[i], timeout / 1000 + 1);

        command_start(&tests[i], &command);
    }
    for (size_t i = 0; i < count; i++) {
        command_finish(arena, &tests[i], deadline);
        const char *sign = sign_of_no_way(arena, &tests[i]);

        if (sign && leads_here(arena, hosts->names[i]))
            continue;

        cause = cause ? cause : sign;
        if (sign || (tests[i].status == 0 && strstr(tests[i].output, "comm-tune-is-missing")))
            strings_add(arena, sign ? &unreachable : &lacking, hosts->names[i]);
    }
    if (unreachable.count > 0)
        return FAIL(error, "%s cannot be reached by ssh (%.200s)", hostlist_brief(arena, &unreachable), cause);
    return lacking.count == 0 ||
           FAIL(error, "comm-tune is not at %.500s on %s", launch->self, hostlist_brief(arena, &lacking));
}
