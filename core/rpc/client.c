#include "core/rpc/client.h"

#include "core/runtime/text.h"
#include "core/runtime/trace.h"
#include "core/spawn/session_env.h"
#include "core/util/clock.h"
#include "core/util/string.h"

#include <errno.h>
#include <string.h>

enum { MAX_ATTEMPTS = 160, STAGGER_MS = 10, SECOND_PORT_MS = 50, SECOND_ROUND_MS = 300, ASK_PEERS_EVERY_MS = 200 };

struct attempts {
    struct channel *channels[MAX_ATTEMPTS];
    struct address_text addresses[MAX_ATTEMPTS];
    uint16_t ports[MAX_ATTEMPTS];
    size_t count;
};

/* Waits until one attempt has succeeded, or all have failed. */
static void wait_for_attempts(struct client *client, const struct attempts *attempts, int64_t deadline)
{
    for (bool pending = false; !client->channel; pending = false) {
        for (size_t i = 0; i < attempts->count && !client->channel; i++) {
            pending |= attempts->channels[i]->state != CHANNEL_CLOSED;
            client->channel = attempts->channels[i]->state == CHANNEL_OPEN ? attempts->channels[i] : NULL;
        }
        if (client->channel || !pending || !loop_turn(client->loop, deadline))
            return;
    }
}

static bool any_is_connected(const struct attempts *attempts)
{
    for (size_t i = 0; i < attempts->count; i++)
        if (attempts->channels[i]->state > CHANNEL_CONNECTING)
            return true;
    return false;
}

/* First comes the address that srun's own request came from. Behind NAT, srun's host does not know it. */
static const char *coordinator_addresses(const struct client *client)
{
    const char *own = environment_get(client->job, SESSION_ENV_ADDRESSES);
    const char *seen =
        session_has_flag(client->job, "mpirun") ? NULL : environment_get(client->job, "SLURM_SRUN_COMM_HOST");
    struct text list = text_new(client->arena);
    struct address_text item;

    text_append(&list, seen ? seen : "");
    while (list_next(&own, ",", item.text, sizeof item.text))
        if (!streq(item.text, seen))
            text_item(&list, ",", item.text);
    return list.string;
}

/* Each address gets a short head start on the next. */
static void try_port(struct client *client, const char *variable, struct attempts *attempts, int64_t deadline)
{
    const uint16_t port = (uint16_t)environment_number(client->job, variable, UINT16_MAX, 0);
    const char *list = coordinator_addresses(client);
    struct address_text item;
    struct address address;

    while (port && !client->channel && attempts->count < MAX_ATTEMPTS &&
           list_next(&list, ",", item.text, sizeof item.text)) {
        if (!address_parse(item.text, &address))
            continue;
        attempts->addresses[attempts->count] = item;
        attempts->ports[attempts->count] = port;
        attempts->channels[attempts->count] = ARENA_NEW(client->arena, struct channel, 1);
        channel_connect(attempts->channels[attempts->count++], client->loop, client->secret, &address, port);
        wait_for_attempts(client, attempts, SMALLER(now_ms() + STAGGER_MS, deadline));
    }
}

/* A second round makes up for a lost packet. */
static void try_addresses(struct client *client, struct attempts *attempts)
{
    const int64_t deadline = now_ms() + client->reply_ms;

    for (int round = 1; round <= 2; round++) {
        try_port(client, SESSION_ENV_PORT, attempts, deadline);
        wait_for_attempts(client, attempts, SMALLER(now_ms() + SECOND_PORT_MS, deadline));
        if (!any_is_connected(attempts))
            try_port(client, SESSION_ENV_SECOND_PORT, attempts, deadline);
        wait_for_attempts(client, attempts, round == 1 ? SMALLER(now_ms() + SECOND_ROUND_MS, deadline) : deadline);
    }
}

bool client_join(struct client *client, const struct join *join, struct error *error)
{
    struct attempts attempts = {0};

    error_set(error, "has no address of comm-tune's coordinator in " SESSION_ENV_ADDRESSES);
    try_addresses(client, &attempts);
    if (client->channel)
        channel_send(client->channel, "join", record_to_json(join_fields, join));
    /* Backwards, so that the error is about the likeliest address. */
    for (size_t i = attempts.count; i-- > 0;) {
        struct channel *channel = attempts.channels[i];
        const uint16_t port = attempts.ports[i];

        if (channel == client->channel) {
            TRACE_PHASE("connect", "%s port %u", attempts.addresses[i].text, port);
            continue;
        }
        error_set(error, "cannot reach comm-tune's coordinator (connect to %s port %u failed: %s)",
                  attempts.addresses[i].text, port, strerror(channel->cause ? channel->cause : ETIMEDOUT));
        if (channel->cause)
            TRACE("%s", error->text);
        channel_close(channel);
    }
    client->next_question = INT64_MAX;
    client_expect(client, 0);
    return client->channel != NULL;
}

void client_expect(struct client *client, uint32_t work_ms)
{
    client->deadline = now_ms() + work_ms + 2 * (int64_t)client->reply_ms;
}

void client_fail(struct client *client, const char *cause)
{
    if (!client->faulted)
        channel_send(client->channel, "fault", json_pack("{so}", "cause", json_text(cause)));
    client->faulted = true;
}

bool client_read(struct client *client, const struct field *fields, const json_t *message, void *record)
{
    struct error error;
    const bool valid = record_from_json(client->arena, fields, message, record, &error);

    if (!valid)
        client_fail(client, error.text);
    return valid;
}

void client_ready(struct client *client, enum outcome proposed)
{
    client->proposed = proposed;
    client->next_question = now_ms() + ASK_PEERS_EVERY_MS;
    channel_send(client->channel, "ready", NULL);
    client_expect(client, 0);
}

void client_send_trace(void *context, const char *line)
{
    const struct client *client = context;

    if (client->channel)
        channel_send(client->channel, "trace", json_pack("{so}", "line", json_text(line)));
}

static void decide(struct client *client, enum outcome verdict)
{
    client->verdict = verdict;
    client->next_question = INT64_MAX;
    client->decided(client->context);
    client->deadline = now_ms() + client->reply_ms;
    channel_send(client->channel, "receipt", NULL);
}

static void take_verdict(void *context, const json_t *message)
{
    decide(context, json_get_number(message, "outcome", OUTCOME_STOP));
}

static void take_done(void *context, __attribute__((unused)) const json_t *message)
{
    ((struct client *)context)->done = true;
}

static void take_who(void *context, __attribute__((unused)) const json_t *message)
{
    const struct client *client = context;
    const char *list = environment_get(client->job, "SLURM_STEP_NODELIST");

    channel_send(client->channel, "nodes", json_pack("{so}", "list", json_text(list)));
}

static const struct handler session_handlers[] = {
    {"verdict", take_verdict}, {"done", take_done}, {"who", take_who}, {0}};

/* A node that holds a proposal cannot give up alone: the others may have been told to use it. */
static void ask_peers(struct client *client)
{
    const bool is_due = now_ms() >= client->next_question;
    const enum outcome verdict = client->peer_verdict(client->context, is_due);

    if (verdict == client->proposed)
        decide(client, verdict);
    else if (verdict != OUTCOME_UNKNOWN)
        client->done = true;
    else if (is_due)
        client->next_question = now_ms() + ASK_PEERS_EVERY_MS;
}

bool client_turn(struct client *client)
{
    if (client->done || now_ms() >= client->deadline)
        return false;
    loop_turn(client->loop, SMALLER(client->deadline, client->next_question));
    for (json_t *message = NULL; (message = channel_receive(client->channel)); json_decref(message)) {
        message_dispatch(session_handlers, client, message);
        message_dispatch(client->handlers, client->context, message);
    }
    if (client->next_question != INT64_MAX)
        ask_peers(client);
    if (!client->disconnected && client->channel->state == CHANNEL_CLOSED) {
        client->disconnected = true;
        client->deadline = now_ms() + (client->proposed == OUTCOME_UNKNOWN ? 0 : client->reply_ms / 3);
    }
    return true;
}
