/* What people type. */
#include "tests/fuzz/fuzz.h"

#include "core/inventory/shell/shell.h"
#include "core/libraries/library.h"
#include "core/rpc/auth.h"
#include "core/util/hostlist.h"
#include "launcher/starter/starter.h"

/* One layer a line. */
TARGET(options)
{
    struct options *options = ARENA_NEW(&arena, struct options, 1);

    while (text && options_parse(options, next_line(&text), &error))
        assert(options->nets.count <= MAX_NETS && options->profile_count <= MAX_PROFILES &&
               options->timeout_ms <= LONGEST_TIMEOUT_MS);
}

/* Compressing a list and expanding it again gives the same nodes. */
TARGET(hostlist)
{
    enum { MOST_COMPARED = 200 };
    struct strings list = {0}, again = {0};

    if (!hostlist_expand(&arena, text, &list, &error) || list.count > MOST_COMPARED)
        return;
    hostlist_brief(&arena, &list);
    hostlist_expand(&arena, hostlist_compress(&arena, &list), &again, &error);
    for (size_t i = 0; i < list.count; i++)
        assert(strings_have(&again, list.items[i]));
    for (size_t i = 0; i < again.count; i++)
        assert(strings_have(&list, again.items[i]));
}

static void check_bitset(const struct bitset *set)
{
    struct bitset again;

    assert(bitset_parse_list(bitset_format(set).text, &again) && memcmp(set, &again, sizeof again) == 0);
}

static void check_scalar(const char *text)
{
    struct address address, again;
    struct port_range ports;
    struct device device;
    struct secret secret;
    struct bitset set;
    uint64_t number = 0;
    uint32_t ms = 0;

    if (address_parse(text, &address))
        assert(address_parse(address_subnet(&address).text, &again) && address_same_subnet(&address, &again));
    if (bitset_parse_list(text, &set))
        check_bitset(&set);
    if (bitset_parse_mask(text, &set))
        check_bitset(&set);
    if (parse_number(text, UINT64_MAX, &number))
        assert(number == strtoull(text, NULL, 10));
    if (parse_number(text, UINT64_MAX, &number) && bitset_parse_list(text, &set))
        assert(bitset_has(&set, number));
    assert(!port_range_parse(text, &ports) || (ports.low > 0 && ports.low <= ports.high));
    assert(!parse_seconds(text, LONGEST_JOIN_MS, &ms, &error) || ms == (uint32_t)(strtod(text, NULL) * 1000 + 1e-6));
    assert(!secret_parse(text, &secret) || same_word(secret_format(&secret).text, text));
    assert(!set_pci_address(&device, text) || strlen(device.pci) >= strlen("0000:00:00.0"));
    json_decref(must_have(json_string(printable(&arena, text))));
    unquote(trim(arena_copy(&arena, text)));
}

TARGET(scalars)
{
    while (text)
        check_scalar(next_line(&text));
}

/* Every library reads the first line as its list, on a node with one more interface, which the second line names. */
TARGET(lists)
{
    static const char *const addresses[] = {"127.0.0.1/8", "10.0.0.1/24", "fe80::1/64", "fd00::1/64"};
    const char *list = next_line(&text), *name = next_line(&text);
    struct interface interfaces[] = {{"lo", .loopback = true}, {"eth0", .carrier = true}, {"ib0"}, {name}};
    struct endpoint endpoints[COUNT_OF(interfaces)];
    const struct inventory inventory = {.interfaces = interfaces,
                                        .interface_count = COUNT_OF(interfaces),
                                        .endpoints = endpoints,
                                        .endpoint_count = COUNT_OF(endpoints),
                                        .rdma = {&(struct rdma_port){"mlx5_0", 1}, 1}};

    for (size_t i = 0; i < COUNT_OF(endpoints); i++)
        address_parse(addresses[endpoints[i].interface = i], &endpoints[i].address);
    for (size_t i = 0; all_libraries[i / 2]; i++) {
        const struct library *library = all_libraries[i / 2];
        const struct setting setting = {i % 2 ? library->exclude_variable : library->variable, list};
        struct selection selection = {ARENA_NEW(&arena, bool, COUNT_OF(interfaces))};

        if (setting.name)
            library->select(&arena, &inventory, &setting, &selection);
        if (selection.is_exclusion && library->extend)
            library->extend(&arena, list, "eth0");
    }
    nccl_list_matches(list, name, 1);
    list_allows(list, name);
    assert(!leaves_no_network(&inventory, list, &(struct transport_names){"self", "ib", "tcp"}) ||
           !list_allows(list, "tcp"));
}

/* Each program must reach its wrapper whole, in words that the starter cannot take for its own. */
static void check_wrapping(const struct launch *launch)
{
    char *const *word = final_command(launch, true).items;

    for (const struct segment *segment = launch->segments; segment < launch->segments + launch->segment_count;
         segment++) {
        word += 1 + segment->options.count + (segment->program.count ? 2 : 0);
        for (size_t i = 0; i < segment->program.count; i++, word++) {
            assert(streq(*word + (**word == ARGUMENT_ESCAPE), segment->program.items[i]));
            assert(!streq(*word, ":") && !(launch->starter->scans_all_arguments && (!**word || **word == '-')));
        }
    }
    assert(!*word);
}

static void read_options(struct launch *launch)
{
    const struct process_starter *starter = launch->starter;

    starter->find_unwrappable(launch);
    starter->user_binding(launch);
    if (starter->find_hosts && starter->find_hosts(launch, &(struct strings){0}, &error))
        starter->remote_shell(launch);
    if (starter->rank_command)
        starter->rank_command(launch);
}

static void split_for(const struct process_starter *starter, const struct arguments *line)
{
    struct launch launch = {.arena = &arena, .starter = starter, .self = "comm-tune"};
    size_t kept = 0;

    if (!split_command(&launch, line->items, line->count, &error))
        return;
    for (const struct segment *segment = launch.segments; segment < launch.segments + launch.segment_count; segment++)
        kept += segment->options.count + segment->program.count;
    /* Only the colons between the segments, and one -- in each, may be dropped. */
    assert(kept + launch.segment_count - 1 <= line->count && line->count < kept + 2 * launch.segment_count);
    launch.starter_path = "starter"; /* only now, so that the split runs no srun */
    read_options(&launch);
    check_wrapping(&launch);
}

/* The arguments of srun or mpirun, with blanks between. */
TARGET(command)
{
    const struct environment nothing = environment_of("");
    struct arguments line = {0};

    while (text)
        arguments_add(&arena, &line, arena_copy(&arena, strsep(&text, " \n")));
    for (size_t i = 0; starters[i]; i++)
        split_for(starters[i], &line);
    /* The plugin reads srun's line unsplit. */
    srun_binding_options(line.items, line.count, &nothing);
    named_partition(line.items, line.count);
}

/* The first line has the options and one variable. The rest is a script, which is also the only file that it can name.
 */
TARGET(frameworks)
{
    const char *first = next_line(&text), *script = text ? text : "";
    const struct task_context task = {
        "n2", "n1", 1, 2, 1, strchr(first, '4') ? 4 : 2, 7, strchr(first, 't'), strchr(first, 'j')};
    const struct environment job = environment_of(first);
    const char *command[] = {"bash", put_file("job.py", script, strlen(script)), "argument"};
    const struct rendezvous found = find_rendezvous(&arena, &job, &task, (struct strings){command, COUNT_OF(command)});
    const struct parameter *const all[] = {&found.address, &found.port, &found.rank, &found.size, &found.own_address};

    assert(found.min_size <= found.max_size && (found.framework || found.server == SERVER_UNKNOWN));
    assert(!found.host || found.address.value);
    for (size_t i = 0; i < COUNT_OF(all); i++)
        assert(!all[i]->value || (all[i]->name && !strpbrk(all[i]->value, MARKS)));
}
