/* The agent's part in `check`, beyond that of a launch. */
#include "core/agent/agent.h"

#include "core/report/placement.h"

#include <stdlib.h>
#include <unistd.h>

struct own_gauge {
    struct gauge gauge;
    struct agent *agent;
    uint32_t slot;
};

static void send_reading(void *context)
{
    const struct own_gauge *own = context;
    const struct reading_message message = {own->slot, own->gauge.reading};

    channel_send(own->agent->channel, "reading", record_to_json(reading_message_fields, &message));
}

void agent_gauge(struct agent *agent, const struct gauge_message *message)
{
    struct own_gauge *own = ARENA_NEW(&agent->arena, struct own_gauge, 1);

    *own = (struct own_gauge){
        {.secret = &agent->secret, .rdma = &agent->prover->rails.node, .order = message->order}, agent, message->slot};
    if (message->order.stream_ms > 0)
        chore_start(&own->gauge.chore, &agent->loop, gauge_call, own);
    own->gauge.chore.ended = send_reading;
    if (!chore_is_running(&own->gauge.chore))
        send_reading(own);
}

void agent_answer_gauge(struct agent *agent, int fd)
{
    struct gauge *gauge = ARENA_NEW(&agent->arena, struct gauge, 1);

    *gauge = (struct gauge){.fd = fd, .order.patience_ms = agent->deadlines.reply};
    chore_start(&gauge->chore, &agent->loop, gauge_answer, gauge);
    if (!chore_is_running(&gauge->chore))
        close(fd);
}

void agent_send_placement(struct agent *agent)
{
    const struct place_request request = agent->layout.usable ? agent_place_request(agent) : (struct place_request){0};
    struct seat *seats = agent->layout.usable ? place(&request) : NULL;
    channel_send(agent->channel, "placement", seats ? placement_json(&request, seats) : NULL);
    free(seats);
}
