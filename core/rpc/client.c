#include "core/rpc/client.h"

#include "core/runtime/trace.h"
#include "core/spawn/session_env.h"
#include "core/util/clock.h"
#include "core/util/string.h"

#include <errno.h>
#include <string.h>

enum { MAX_ATTEMPTS = 128, STAGGER_MS = 10, SECOND_ROUND_MS = 300, ASK_PEERS_EVERY_MS = 200 };

struct attempts {
    struct channel *channels[MAX_ATTEMPTS];
    struct address_text addresses[MAX_ATTEMPTS];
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

/* Each address gets a short head start on the next. A second round makes up for a lost packet. */
static void try_addresses(struct client *client, uint16_t port, struct attempts *attempts)
{
    const int64_t deadline = now_ms() + client->reply_ms;

    for (int round = 1; round <= 2; round++) {
        const char *list = environment_get(client->job, SESSION_ENV_ADDRESSES);
        struct address_text item;
        struct address address;

        while (!client->channel && attempts->count < MAX_ATTEMPTS &&
               list_next(&list, ",", item.text, sizeof item.text)) {
            if (!address_parse(item.text, &address))
                continue;
            attempts->addresses[attempts->count] = item;
            attempts->channels[attempts->count] = ARENA_NEW(client->arena, struct channel, 1);
            channel_connect(attempts->channels[attempts->count++], client->loop, client->secret, &address, port);
            wait_for_attempts(client, attempts, SMALLER(now_ms() + STAGGER_MS, deadline));
        }
        wait_for_attempts(client, attempts, round == 1 ? SMALLER(now_ms() + SECOND_ROUND_MS, deadline) : deadline);
    }
}

bool client_join(struct client *client, const struct join *join, struct error *error)
{
    const uint16_t port = (uint16_t)environment_number(client->job, SESSION_ENV_PORT, UINT16_MAX, 0);
    struct attempts attempts = {0};

    error_set(error, "has no address of comm-tune's coordinator in " SESSION_ENV_ADDRESSES);
    try_addresses(client, port, &attempts);
    if (client->channel)
        channel_send(client->channel, "join", record_to_json(join_fields, join));
    /* Backwards, so that the error is about the likeliest address. */
    for (size_t i = attempts.count; i-- > 0;) {
        struct channel *channel = attempts.channels[i];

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
