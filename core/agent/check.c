/* The agent's part in `check`, beyond that of a launch. */
#include "core/agent/agent.h"

#include "core/report/placement.h"

#include <stdlib.h>
#include <unistd.h>

struct own_bandwidth_test {
    struct bandwidth_test bandwidth_test;
    struct agent *agent;
    uint32_t slot;
};

static void send_measurement(void *context)
{
    const struct own_bandwidth_test *own = context;
    const struct measurement_message message = {own->slot, own->bandwidth_test.measurement};

    channel_send(own->agent->channel, "reading", record_to_json(measurement_message_fields, &message));
}

void agent_bandwidth_test(struct agent *agent, const struct bandwidth_test_message *message)
{
    struct own_bandwidth_test *own = ARENA_NEW(&agent->arena, struct own_bandwidth_test, 1);

    *own = (struct own_bandwidth_test){
        {.secret = &agent->secret, .rdma = &agent->prober->rails.node, .order = message->order}, agent, message->slot};
    if (message->order.stream_ms > 0)
        loop_worker_start(&own->bandwidth_test.worker, &agent->loop, bandwidth_test_call, send_measurement, own);
    if (!loop_worker_is_running(&own->bandwidth_test.worker))
        send_measurement(own);
}

void agent_answer_bandwidth_test(struct agent *agent, int fd)
{
    struct bandwidth_test *bandwidth_test = ARENA_NEW(&agent->arena, struct bandwidth_test, 1);

    *bandwidth_test = (struct bandwidth_test){.fd = fd, .order.timeout_ms = agent->deadlines.reply};
    loop_worker_start(&bandwidth_test->worker, &agent->loop, bandwidth_test_answer, NULL, bandwidth_test);
    if (!loop_worker_is_running(&bandwidth_test->worker))
        close(fd);
}

void agent_send_placement(struct agent *agent)
{
    const struct place_request request =
        agent->resources.usable ? agent_place_request(agent) : (struct place_request){0};
    struct task_binding *bindings = agent->resources.usable ? place(&request) : NULL;
    channel_send(agent->channel, "placement", bindings ? placement_json(&request, bindings) : NULL);
    free(bindings);
}
