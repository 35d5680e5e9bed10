/* What the agent does for `check`, in addition to a launch's probes. */
#include "core/agent/agent.h"

#include "core/report/placement.h"

#include <stdlib.h>

struct slot_test {
    struct link_test test;
    struct agent *agent;
    uint32_t slot;
};

static void send_measurement(struct link_test *test)
{
    const struct slot_test *own = test->context;
    const struct transport_result *result = &test->link.result;
    struct measurement_message message = {own->slot, {.error = result->error}};

    if (result->status == TRANSPORT_PASSED)
        message.measurement = test->link.measurement;
    if (result->status != TRANSPORT_UNTESTED)
        message.measurement.result = result->status == TRANSPORT_PASSED ? MEASUREMENT_TAKEN : MEASUREMENT_FAILED;
    channel_send(own->agent->channel, "reading", record_to_json(measurement_message_fields, &message));
}

/* A node that has nothing to measure in this slot replies at once. */
void agent_bandwidth_test(struct agent *agent, const struct bandwidth_test_message *message)
{
    const struct bandwidth_test_order *order = &message->order;
    const struct link_test_request request = {order->way,       order->rdma, order->from,      order->to,
                                              order->stream_ms, 0,           order->timeout_ms};
    struct slot_test *own = ARENA_NEW(&agent->arena, struct slot_test, 1);

    *own =
        (struct slot_test){{agent->prober->tester, request, send_measurement, own, .link.result = {TRANSPORT_UNTESTED}},
                           agent,
                           message->slot};
    if (own->test.tester && request.stream_ms > 0 && request.transport < TRANSPORTS)
        link_test_start(&own->test);
    else
        send_measurement(&own->test);
}

void agent_answer_bandwidth_test(struct agent *agent, int fd)
{
    link_test_serve(agent->prober->tester, fd);
}

void agent_send_placement(struct agent *agent)
{
    const struct place_request request =
        agent->resources.usable ? agent_place_request(agent) : (struct place_request){0};
    struct task_binding *bindings = agent->resources.usable ? place(&request) : NULL;
    channel_send(agent->channel, "placement", bindings ? placement_json(&request, bindings) : NULL);
    free(bindings);
}
