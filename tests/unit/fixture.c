#include "tests/unit/fixture.h"

#include "core/capture/capture.h"
#include "core/runtime/text.h"
#include "core/util/os/file.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

struct arena arena;
static const char *scratch;

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

int free_arena(void **state)
{
    (void)state;
    if (scratch)
        nftw(scratch, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    scratch = NULL;
    arena_free(&arena);
    return 0;
}

const char *scratch_folder(void)
{
    if (!scratch)
        scratch = must_have(mkdtemp(arena_copy(&arena, "/tmp/comm-tune-test.XXXXXX")));
    return scratch;
}

const char *scratch_file(const char *name, const char *contents)
{
    char *path = arena_format(&arena, "%s/%s", scratch_folder(), name);
    struct error error;

    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0755);
        *slash = '/';
    }
    assert_true(write_file(path, contents, &error));
    return path;
}

struct step *new_step(size_t node_count, const char *options)
{
    struct step *step = ARENA_NEW(&arena, struct step, 1);
    struct error error;

    assert_true(options_parse(&step->options, options, &error));
    step->timeout_ms = step->probed_ms = 2000;
    step->node_count = node_count;
    step->nodes = ARENA_NEW(&arena, struct node, node_count);
    for (size_t i = 0; i < node_count; i++) {
        const char *name = arena_format(&arena, "n%zu", i + 1);

        step->nodes[i] = (struct node){.first_rank = (uint32_t)i, .tasks = 1};
        step->nodes[i].resources = (struct resources){
            .gpus = 1, .cpus = 8, .program = {"libmpi.so.40 libnccl.so.2 torch.gloo", .sets_only_variables = true}};
        step->nodes[i].inventory =
            (struct inventory){.name = name, .hostname = name, .host_id = name, .probe_port = 40000};
    }
    add_address(step, EVERY, "lo", "127.0.0.1/8", 0);
    return step;
}

static bool is_among(size_t node, size_t wanted)
{
    return wanted == EVERY || wanted == node;
}

static struct address address_of(const char *pattern, size_t node)
{
    const char *mark = strchr(pattern, '#');
    struct address address;

    if (mark)
        pattern = arena_format(&arena, "%.*s%zu%s", (int)(mark - pattern), pattern, node + 1, mark + 1);
    assert_true(address_parse(pattern, &address));
    return address;
}

void add_address(struct step *step, size_t node, const char *interface, const char *pattern, uint32_t speed)
{
    for (size_t i = node == EVERY ? 0 : node; i < step->node_count && is_among(i, node); i++) {
        struct inventory *inventory = &step->nodes[i].inventory;
        if (inventory_find_interface(inventory, interface) == NONE)
            *ARENA_PUSH(&arena, inventory->interfaces, inventory->interface_count) =
                (struct interface){interface, 1500, speed, true, true, streq(interface, "lo")};
        *ARENA_PUSH(&arena, inventory->endpoints, inventory->endpoint_count) =
            (struct endpoint){address_of(pattern, i), inventory_find_interface(inventory, interface)};
    }
}

struct step *new_rail_step(size_t node_count)
{
    struct step *step = new_step(node_count, "on");

    for (int rail = -1; rail < RAILS; rail++) {
        for (size_t node = 0; node < node_count; node++) {
            struct rdma_inventory *rdma = &step->nodes[node].inventory.rdma;
            struct gid *gid = ARENA_NEW(&arena, struct gid, 1);

            add_address(step, node, rail < 0 ? "eth0" : arena_format(&arena, "ib%d", rail),
                        arena_format(&arena, "10.%d.%zu.%zu/16", rail + 1, node / 250, node % 250 + 1),
                        rail < 0 ? 25000 : 400000);
            *gid = (struct gid){.address = address_of(arena_format(&arena, "fe80::%d:%zx", rail + 1, node), 0),
                                .netdev = ""};
            if (rail >= 0)
                *ARENA_PUSH(&arena, rdma->ports, rdma->port_count) = (struct rdma_port){
                    arena_format(&arena, "mlx5_%d", rail), 1, "ACTIVE", LINK_INFINIBAND, 400000, 4096, 16, 16, gid, 1};
        }
    }
    return step;
}

void add_setting(struct step *step, size_t node, const char *name, const char *value, const char *file)
{
    for (size_t i = 0; i < step->node_count; i++)
        if (is_among(i, node))
            *ARENA_PUSH(&arena, step->nodes[i].inventory.settings, step->nodes[i].inventory.setting_count) =
                (struct setting){name, value, file};
}

void add_failure(struct step *step, size_t from, size_t node, const char *interface, enum result result)
{
    size_t peers[MAX_PEERS];

    for (size_t source = 0; source < step->node_count; source++) {
        struct probe_results *results = &step->nodes[source].probe_results;
        const size_t peer_count = is_among(source, from) ? choose_peers(source, step->node_count, peers) : 0;

        for (size_t p = 0; p < peer_count; p++) {
            const struct inventory *target = &step->nodes[peers[p]].inventory;

            for (size_t i = 0; is_among(peers[p], node) && i < target->endpoint_count; i++)
                if (streq(endpoint_interface(target, i)->name, interface))
                    *ARENA_PUSH(&arena, results->failures, results->failure_count) =
                        (struct probe_failure){(uint32_t)peers[p], (uint32_t)i, PATH_ROUTED, result};
        }
    }
}

static struct plan make(const struct step *step)
{
    const struct targets targets = find_targets(&arena, step);

    return make_plan(&arena, step, &targets);
}

/* This fails where the planner reads a member that the tables of core/rpc/ or core/capture/ leave out. */
static void assert_replays(const struct step *step, const struct plan *plan)
{
    const char *text = json_compact(&arena, capture_to_json(step, plan, NULL));
    struct capture *capture = ARENA_NEW(&arena, struct capture, 1);
    struct error error;

    if (!capture_parse(&arena, text, strlen(text), capture, &error))
        fail_msg("the step's capture cannot be read: %s", error.text);
    const struct plan again = make(&capture->step);

    assert_string_equal(json_compact(&arena, decision_json(&capture->step, &again)),
                        json_compact(&arena, capture->decision));
    assert_memory_equal(&again.binding_plan, &plan->binding_plan, sizeof again.binding_plan);
}

struct plan plan_for(const struct step *step)
{
    enum { MOST_NODES_REPLAYED = 8, MOST_REPLAYS = 200 };
    static size_t replays;
    const struct plan plan = make(step);

    if (step->node_count <= MOST_NODES_REPLAYED && replays++ < MOST_REPLAYS)
        assert_replays(step, &plan);
    return plan;
}

const char *planned(const struct plan *plan, size_t node, const char *name)
{
    const struct node_variables *variables = &plan->variables[node];

    for (size_t i = 0; i < variables->count; i++)
        if (streq(variables->items[i].name, name))
            return variables->items[i].value ? variables->items[i].value : "removed";
    return "unset";
}

const char *finding_names(const struct plan *plan, enum severity least)
{
    struct text names = text_new(&arena);

    for (size_t i = 0; i < plan->finding_count; i++)
        if (plan->findings[i]->severity >= least)
            text_item(&names, ",", finding_name(plan->findings[i]->kind));
    return names.string;
}
