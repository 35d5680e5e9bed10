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
    channel_send(own->agent->client.channel, "measurement", record_to_json(measurement_message_fields, &message));
}

/* A node that has nothing to measure in this slot replies at once. */
void agent_take_measure(void *context, const json_t *message)
{
    struct agent *agent = context;
    struct slot_test *own = ARENA_NEW(&agent->arena, struct slot_test, 1);
    struct bandwidth_test_message order = {0};

    agent_stop_probes(agent);
    if (!client_read(&agent->client, bandwidth_test_message_fields, message, &order))
        return;
    client_expect(&agent->client, order.slot_ms);
    own->test = (struct link_test){agent->prober->tester, order.request, send_measurement, own,
                                   .link.result = {TRANSPORT_UNTESTED}};
    own->agent = agent;
    own->slot = order.slot;
    if (own->test.tester && order.request.stream_ms > 0 && order.request.transport < TRANSPORTS)
        link_test_start(&own->test);
    else
        send_measurement(&own->test);
}

void agent_take_placement(void *context, const json_t *message)
{
    struct agent *agent = context;
    const struct place_request request =
        agent->resources.usable ? agent_place_request(agent) : (struct place_request){0};
    struct task_binding *bindings = agent->resources.usable ? place(&request) : NULL;

    (void)message;
    channel_send(agent->client.channel, "placement", bindings ? placement_json(&request, bindings) : NULL);
    free(bindings);
}
