/* What one process of comm-tune takes from another. */
#include "tests/fuzz/fuzz.h"

#include "core/bind/apply.h"
#include "core/bind/undo_log.h"
#include "core/capture/capture.h"
#include "core/config/options.h"
#include "core/coordinator/job/messages.h"
#include "core/inventory/gpu/vendor.h"
#include "core/plan/plan.h"
#include "core/report/report.h"
#include "core/rpc/channel.h"
#include "core/rpc/inventory_record.h"
#include "core/rpc/messages.h"
#include "core/util/os/file.h"

#include <sys/ioctl.h>

static size_t deliver(int fd, const char *bytes, size_t size, struct channel *channel)
{
    size_t count = 0;
    int unread = 0;

    send(fd, bytes, size, MSG_NOSIGNAL);
    while (channel->state != CHANNEL_CLOSED && ioctl(channel->watch.fd, FIONREAD, &unread) == 0 && unread > 0)
        channel->watch.ready(channel);
    for (json_t *message = NULL; (message = channel_receive(channel)); json_decref(message))
        count++;
    return count;
}

/* Each line is signed and sent in two pieces, unless it starts with '!': that one goes onto the wire as it is. */
TARGET(channel)
{
    static const char padding[12 * 1024];
    struct channel sender = {.state = CHANNEL_OPEN}, receiver;
    struct loop loop;
    bool valid = true;
    int fds[2];

    if (!loop_open(&loop, &error) || socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds) != 0)
        abort();
    channel_accept(&receiver, &loop, &sender.key, fds[1], &sender.agent_hello);
    deliver(fds[0], padding, sizeof padding, &receiver);
    receiver.key = sender.key; /* not a random one, so that a run can be repeated */
    for (char *line = text, *end = NULL; line < text + size; line = end + 1) {
        end = memchr(line, '\n', (size_t)(text + size - line));
        end = end ? end : text + size;
        *end = '\0';
        if (*line == '!') {
            const size_t forged = deliver(fds[0], line + 1, (size_t)(end - line - 1), &receiver);

            assert(forged == 0);
            valid = false;
            continue;
        }
        channel_queue(&sender, line);
        const size_t whole = sender.out.end, cut = size % whole;
        const size_t early = deliver(fds[0], sender.out.bytes, cut, &receiver);
        const size_t count = deliver(fds[0], sender.out.bytes + cut, whole - cut, &receiver);
        json_t *json = json_loads(line, 0, NULL);

        valid &= json && strlen(line) <= 4096;
        assert(!valid || (early == 0 && count == 1));
        json_decref(json);
        sender.out.end = 0;
    }
    free(sender.out.bytes);
    channel_close(&receiver);
    close_fd(&fds[0]);
    loop_close(&loop);
}

/* What the product writes, in either form, it must read back unchanged. */
static void read_back(const struct field *fields, size_t size, const void *record)
{
    json_t *forms[] = {record_to_json(fields, record), record_to_rows(fields, record)};

    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        void *copy = arena_alloc(&arena, 1, size);
        json_t *again = record_from_json(&arena, fields, forms[i], copy, &error) ? record_to_json(fields, copy) : NULL;

        assert(json_equal(forms[0], again));
        json_decref(again);
    }
    json_decref(forms[0]);
    json_decref(forms[1]);
}

TARGET(records)
{
    static const struct {
        const struct field *fields;
        size_t size;
    } tables[] = {
        {join_fields, sizeof(struct join)},
        {peer_list_fields, sizeof(struct peer_list)},
        {resources_fields, sizeof(struct resources)},
        {results_message_fields, sizeof(struct results_message)},
        {proposal_fields, sizeof(struct proposal)},
        {bandwidth_test_message_fields, sizeof(struct bandwidth_test_message)},
        {measurement_message_fields, sizeof(struct measurement_message)},
    };
    json_t *messages = json_loadb(text, size, 0, NULL);

    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        void *record = arena_alloc(&arena, 1, tables[i].size);

        if (record_from_json(&arena, tables[i].fields, json_array_get(messages, i), record, &error))
            read_back(tables[i].fields, tables[i].size, record);
    }
    json_decref(messages);
}

/* The messages of a node share no key, so one object stands for them all. */
static bool read_node(const json_t *json, struct node *node)
{
    struct results_message report;
    struct join join;

    if (!record_from_json(&arena, join_fields, json, &join, &error) || join.tasks == 0 ||
        !record_from_json(&arena, results_message_fields, json, &report, &error))
        return false;
    *node = (struct node){join.first_rank, join.tasks, .probe_results = report.probe_results};
    return inventory_from_json(&arena, json, &node->inventory, &error) &&
           record_from_json(&arena, resources_fields, json, &node->resources, &error);
}

static struct plan coordinate(const struct step *step)
{
    const struct targets targets = find_targets(&arena, step);
    const struct plan plan = make_plan(&arena, step, &targets);
    size_t lines = 0;

    for (size_t i = 0; i < step->node_count; i++) {
        struct peer_info peer_info = targets_peer_info(&arena, step, &targets, i);
        const struct proposal proposal = {plan.outcome, plan.variables[i], plan.torch, plan.binding_plan,
                                          plan.limit_plan};

        read_back(peer_list_fields, sizeof(struct peer_list), &(struct peer_list){&peer_info, 1});
        read_back(proposal_fields, sizeof proposal, &proposal);
    }
    /* No node may write to the user's terminal, or fill it. */
    for (const char *at = report_message(&arena, step, &plan); *at; at++) {
        assert(*at == '\n' || (unsigned char)*at >= ' ');
        lines += *at == '\n';
    }
    assert(lines <= MAX_MESSAGE_LINES);
    assert(!strchr(report_plan(&arena, step, &plan), '\033'));
    json_pretty(&arena, report_json(step, &plan));
    return plan;
}

/* What the coordinator does with the nodes' messages. Each node lists only how it differs from the one before. */
TARGET(step)
{
    json_t *json = json_loadb(text, size, 0, NULL), *nodes = json_object_get(json, "nodes"), *node = json_object();
    const uint64_t flags = json_get_number(json, "flags", UINT64_MAX);
    struct step step = {.options.site_enabled = flags & 1,
                        .binding_options = {flags & 2, flags & 4, flags & 8, flags & 16},
                        .by_launcher = flags & 32,
                        .timeout_ms = 2000,
                        .nodes = ARENA_NEW(&arena, struct node, json_array_size(nodes))};

    options_parse(&step.options, json_get_text(&arena, json, "options", ""), &error);
    net_list_add(&step.options.preferred, json_get_text(&arena, json, "prefer", ""), MAX_NET_LENGTH - 1, &error);
    net_list_add(&step.options.forbidden, json_get_text(&arena, json, "never", ""), MAX_NET_LENGTH - 1, &error);
    string_copy(step.profile.names, sizeof step.profile.names, step.options.profiles[0]);
    string_copy(step.profile.measured_on[flags % TRAITS], MAX_TRAIT_LENGTH, json_get_text(&arena, json, "trait", ""));
    while (json_object_update(node, json_array_get(nodes, step.node_count)) == 0 &&
           read_node(node, &step.nodes[step.node_count]))
        step.node_count++;
    if (step.options.job_scope && step.node_count > 1) {
        const char *job = job_nodes_to_text(&arena, &(const struct job_nodes){step.nodes, step.node_count--});

        assert(job_nodes_from_text(&arena, job, strlen(job), &step.job));
    }
    if (step.node_count > 0)
        coordinate(&step);
    json_decref(node);
    json_decref(json);
}

/* Whatever is accepted can be planned, and captured again. */
TARGET(capture)
{
    struct capture *capture = ARENA_NEW(&arena, struct capture, 1);

    if (!capture_parse(&arena, text, size, capture, &error))
        return;
    json_decref(capture->decision);
    const struct plan plan = coordinate(&capture->step);
    const char *again = json_compact(&arena, capture_to_json(&capture->step, &plan, NULL));

    assert(capture_parse(&arena, again, strlen(again), capture, &error));
    json_decref(capture->decision);
}

static struct node_plan *sample_plan(void)
{
    struct node_plan *plan = ARENA_NEW(&arena, struct node_plan, 1);

    plan->outcome = OUTCOME_PLAN;
    plan->torch = true;
    plan->topology = sample_machine()->topology;
    plan->step_gpus = sample_machine()->gpus;
    node_plan_assign(plan, "UCX_NET_DEVICES", "mlx5_0:1,mlx5_1:1", "all", NULL);
    node_plan_assign(plan, "OMPI_MCA_btl_tcp_if_include", "eth0", NULL, "OMPI_MCA_btl_tcp_if_exclude");
    return plan;
}

static void run_task(struct node_plan *plan, unsigned choices, const struct environment *environment)
{
    const struct task task = {choices & 1, 8, choices & 1, 1 + (choices >> 1 & 3)};

    plan->binding_plan = (struct binding_plan){true, choices & 8, choices & 16, choices & 32, choices & 64};
    undo_log_restore(environment);
    apply(plan, (struct fallback){.unlogged = true}, &task, environment);
    undo_log_restore(environment);
}

/* A task's own variables: the undo log, CUDA_VISIBLE_DEVICES and the like, and Slurm's CPU masks. */
TARGET(environment)
{
    const unsigned choices = (unsigned char)*next_line(&text);
    const struct environment environment = environment_of(text);
    struct node_plan *plan = sample_plan();

    plan->topology.gpu_variables = (choices & 128 ? &gpu_amd : &gpu_nvidia)->variables;
    run_task(plan, choices, &environment);
}

/* The plan is too large to be an input. So each three bytes corrupt a valid one: a part, a place in it, a value. */
TARGET(node_plan) /* NOLINT(readability-non-const-parameter): all targets have one type */
{
    const struct environment environment = environment_of(size % 2 ? "CUDA_VISIBLE_DEVICES=1" : "");
    struct node_plan *plan = sample_plan();
    struct topology *topology = &plan->topology;
    void *const parts[] = {plan,
                           &plan->assignment_count,
                           plan->strings,
                           topology,
                           topology->gpus,
                           topology->gpus[0].bridges,
                           topology->nics,
                           topology->nics[0].bridges,
                           topology->aliases,
                           &plan->step_gpus};

    for (const uint8_t *at = (uint8_t *)text + 1; at + 3 <= (uint8_t *)text + size; at += 3)
        ((uint8_t *)parts[at[0] % COUNT_OF(parts)])[at[1]] = at[2];
    /* A bool that is neither 0 nor 1 stops the sanitizer, though it can index nothing. */
    for (size_t i = 0; i < 2; i++) {
        *(uint8_t *)&topology->gpus[i].down &= 1;
        *(uint8_t *)&topology->nics[i].down &= 1;
    }
    run_task(plan, (unsigned char)*text, &environment);
}
