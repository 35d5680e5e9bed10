/*
 * simulated_agents HELPER NODES [UNREACHABLE [SECONDS]]: agents with 8 rails talk to the real coordinator on loopback.
 * They send no probes, and report that all passed, except those to UNREACHABLE nodes spread through the list.
 * It prints the verdict, and the coordinator's CPU seconds, peak kilobytes, and bytes received and sent.
 * With SECONDS, the step runs that long under kill=5, and then its last rank gets stuck. A first line gives the percent
 * of a core that the coordinator used until then, and the seconds and CPU seconds that it needed to end the step.
 */
#include "tests/unit/fixture.h"

#include "core/diagnose/messages.h"
#include "core/report/report.h"
#include "core/rpc/channel.h"
#include "core/rpc/inventory_record.h"
#include "core/rpc/messages.h"
#include "core/spawn/session_env.h"
#include "core/spawn/spawn.h"
#include "core/util/clock.h"

#include <inttypes.h>
#include <linux/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <time.h>

enum { USUAL_OPEN_FILES = 1024, TASKS = 8, LONGEST_MS = 120000 };

struct simulated_agent {
    struct channel channel;
    size_t node;
    bool joined, reported;
};

static struct step *step;
static struct simulated_agent *agents;
static struct loop loop;
static size_t joined, ended, started_tasks;
static int64_t period_ms, stuck_at = INT64_MAX;
static uint64_t bytes_up, bytes_down;
static enum outcome verdict;

static void join(struct simulated_agent *agent)
{
    const struct inventory *inventory = &step->nodes[agent->node].inventory;
    const struct join message = {protocol_version,
                                 COMM_TUNE_VERSION,
                                 inventory->name,
                                 (uint32_t)(TASKS * agent->node),
                                 TASKS,
                                 (uint32_t)(TASKS * step->node_count),
                                 1};
    const struct resources resources = {.gpus = TASKS,
                                        .program = {"libnccl.so.2", .sets_only_variables = true},
                                        .cpus = 16 * TASKS,
                                        .host = {.cpu_model = "a simulated CPU",
                                                 .gpu_model = "a simulated GPU",
                                                 .driver_version = "580.1",
                                                 .gpudirect = PRESENT}};

    channel_send(&agent->channel, "join", record_to_json(join_fields, &message));
    channel_send(&agent->channel, "inventory", record_to_rows(inventory_fields, inventory));
    channel_send(&agent->channel, "resources", record_to_json(resources_fields, &resources));
    agent->joined = true;
    joined++;
}

static uint32_t quiet_ms(void)
{
    return (uint32_t)(now_ms() - SMALLER(stuck_at, now_ms()));
}

static void send_sample(struct simulated_agent *agent, uint32_t round)
{
    const struct stack_sample waiting = {4, 4, WAIT_PEERS, "MPI_Allreduce", "train < main", .unchanged_ms = quiet_ms()};
    struct rank_sample ranks[TASKS];
    const struct node_sample node = {"", ranks, TASKS};

    for (uint32_t i = 0; i < TASKS; i++)
        ranks[i] = (struct rank_sample){(uint32_t)(TASKS * agent->node) + i,
                                        .pid = 1000 + i,
                                        .library = COMM_MPI,
                                        .state = 'R',
                                        .wchan = "",
                                        .quiet_ms = quiet_ms(),
                                        .quiet_is_exact = true,
                                        .idle_ms = quiet_ms(),
                                        .stack = waiting};
    if (agent->node + 1 == step->node_count) {
        ranks[TASKS - 1].state = 'S';
        ranks[TASKS - 1].stack = (struct stack_sample){4, .frames = "sleep < main"};
    }
    json_t *body = record_to_rows(node_sample_fields, &node);
    json_object_set_new(body, "round", json_integer(round));
    channel_send(&agent->channel, "sample", body);
}

static void answer(struct simulated_agent *agent, const json_t *message)
{
    const struct probe_results *probe_results = &step->nodes[agent->node].probe_results;
    const struct results_message report = {*probe_results, (uint32_t)json_get_number(message, "poll", UINT32_MAX),
                                           probe_results->failure_count == 0};
    struct tcp_info traffic = {0};

    if (message_is(message, "poll") && agent->reported) {
        channel_send(&agent->channel, "same", json_pack("{si}", "poll", (int)report.poll));
    } else if (message_is(message, "poll") || (message_is(message, "probe") && report.settled)) {
        channel_send(&agent->channel, "results", record_to_rows(results_message_fields, &report));
        agent->reported = true;
    } else if (message_is(message, "proposal")) {
        channel_send(&agent->channel, "ready", NULL);
    } else if (message_is(message, "verdict")) {
        verdict = json_get_number(message, "outcome", OUTCOME_STOP);
        getsockopt(agent->channel.watch.fd, IPPROTO_TCP, TCP_INFO, &traffic, &(socklen_t){sizeof traffic});
        bytes_up += traffic.tcpi_bytes_acked;
        bytes_down += traffic.tcpi_bytes_received;
        channel_send(&agent->channel, "receipt", NULL);
        started_tasks += TASKS;
    } else if (message_is(message, "watch")) {
        period_ms = (int64_t)json_get_number(message, "period_ms", UINT32_MAX);
    } else if (message_is(message, "sample")) {
        send_sample(agent, (uint32_t)json_get_number(message, "round", UINT32_MAX));
    }
}

/* One process plays all the nodes, and would miss every deadline if it parsed the peer lists that it has no use for. */
static json_t *next_message(struct channel *channel)
{
    static const char probe[] = "{\"type\":\"probe\"";
    size_t size = 0;
    const char *text = channel_receive_text(channel, &size);

    if (text && size >= strlen(probe) && memcmp(text, probe, strlen(probe)) == 0)
        return message_new("probe", NULL);
    return text ? json_loadb(text, size, 0, NULL) : NULL;
}

static void changed(void *context)
{
    struct simulated_agent *agent = context;

    if (!agent->joined && agent->channel.state == CHANNEL_OPEN)
        join(agent);
    for (json_t *message = NULL; (message = next_message(&agent->channel)); json_decref(message))
        answer(agent, message);
    ended += agent->channel.state == CHANNEL_CLOSED;
}

static void play_agents(void)
{
    enum { JOINING_AT_ONCE = 256 };
    const uint16_t port = (uint16_t)environment_number(&process_environment, SESSION_ENV_PORT, UINT16_MAX, 0);
    const int64_t deadline = now_ms() + LONGEST_MS;
    struct address loopback;
    struct secret secret;
    struct error error;

    agents = ARENA_NEW(&arena, struct simulated_agent, step->node_count);
    assert_true(address_parse("127.0.0.1", &loopback) && secret_parse(getenv(SESSION_ENV_SECRET), &secret) &&
                loop_open(&loop, &error));
    for (size_t started = 0; (period_ms ? started_tasks / TASKS : ended) < step->node_count;
         assert_true(loop_turn(&loop, deadline))) {
        for (; started < SMALLER(step->node_count, joined + ended + JOINING_AT_ONCE); started++) {
            channel_connect(&agents[started].channel, &loop, &secret, &loopback, port);
            agents[started].node = started;
            agents[started].channel.changed = changed;
            agents[started].channel.context = &agents[started];
        }
    }
}

static double cpu_seconds(pid_t pid)
{
    struct timespec used = {0};
    clockid_t clock = 0;

    assert_true(clock_getcpuclockid(pid, &clock) == 0 && clock_gettime(clock, &used) == 0);
    return (double)used.tv_sec + (double)used.tv_nsec / 1e9;
}

/* The nodes' messages are spread over the period. True once the coordinator asks for the end of the step. */
static bool send_statuses(const struct child *coordinator, int64_t end)
{
    const int64_t began = now_ms();

    for (size_t sent = 0; now_ms() < end; sent++) {
        while (loop_turn(&loop, began + (int64_t)(sent * (size_t)period_ms / step->node_count)))
            continue;
        channel_send(&agents[sent % step->node_count].channel, "status",
                     record_to_rows(status_message_fields, &(struct status_message){quiet_ms()}));
        if (wait_for_fd(coordinator->link, POLLIN, 0))
            return true;
    }
    return false;
}

static void play_watched_step(const struct child *coordinator, int64_t healthy_ms)
{
    assert_false(send_statuses(coordinator, now_ms() + period_ms));
    const double at_start = cpu_seconds(coordinator->pid);
    assert_false(send_statuses(coordinator, now_ms() + healthy_ms));
    const double at_stall = cpu_seconds(coordinator->pid);
    stuck_at = now_ms();
    assert_true(send_statuses(coordinator, now_ms() + LONGEST_MS));
    printf("watched %.2f %.1f %.2f\n", 1e5 * (at_stall - at_start) / (double)healthy_ms, quiet_ms() / 1000.0,
           cpu_seconds(coordinator->pid) - at_stall);
}

static void make_unreachable(size_t count)
{
    size_t peers[MAX_PEERS];

    for (size_t i = 0; i < count; i++) {
        const size_t node = i * step->node_count / count;
        const struct inventory *inventory = &step->nodes[node].inventory;

        for (size_t peer = choose_peers(node, step->node_count, peers); peer-- > 0;) {
            struct probe_results *probe_results = &step->nodes[peers[peer]].probe_results;

            for (uint32_t endpoint = 1; endpoint < inventory->endpoint_count; endpoint++)
                *ARENA_PUSH(&arena, probe_results->failures, probe_results->failure_count) =
                    (struct probe_failure){(uint32_t)node, endpoint};
        }
    }
}

int main(int argc, char **argv)
{
    static struct coordinator_request request = {REQUEST_HEADER(struct coordinator_request),
                                                 .job_config.options = {MODE_ON, .unlogged = true}};
    struct rlimit files;
    struct rusage usage = {0};
    struct child coordinator = {0};
    struct error error;

    assert_true(argc >= 3 && getrlimit(RLIMIT_NOFILE, &files) == 0);
    request.job_config.options.kill_ms = argc > 4 ? 5000 : 0;
    files.rlim_cur = USUAL_OPEN_FILES;
    assert_true(setrlimit(RLIMIT_NOFILE, &files) == 0 && spawn_coordinator(argv[1], &request, &coordinator, &error));
    raise_open_file_limit();
    step = new_rail_step(strtoul(argv[2], NULL, 10));
    make_unreachable(argc > 3 ? strtoul(argv[3], NULL, 10) : 0);
    play_agents();
    if (argc > 4)
        play_watched_step(&coordinator, 1000 * strtol(argv[4], NULL, 10));
    assert_true(child_finish(&coordinator, now_ms() + LONGEST_MS, &error) && getrusage(RUSAGE_CHILDREN, &usage) == 0);
    printf("%s %.3f %ld %" PRIu64 " %" PRIu64 "\n", verdict_name(verdict),
           (double)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
               (double)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e6,
           usage.ru_maxrss, bytes_up, bytes_down);
    return 0;
}
