#include "core/rpc/client.h"

#include "core/spawn/session_env.h"
#include "core/util/clock.h"
#include "core/util/string.h"

#include <errno.h>
#include <string.h>

enum { MOST_ATTEMPTS = 128, STAGGER_MS = 10, SECOND_ROUND_MS = 300 };

struct dialling {
    struct channel *attempts[MOST_ATTEMPTS];
    size_t count;
};

static size_t count_in_state(const struct dialling *dialling, enum channel_state state)
{
    size_t count = 0;

    for (size_t i = 0; i < dialling->count; i++)
        count += dialling->attempts[i]->state == state;
    return count;
}

/* True once some attempt has got through. */
static bool wait_for_attempts(const struct dialling *dialling, struct loop *loop, int64_t deadline)
{
    while (count_in_state(dialling, CHANNEL_OPEN) == 0 && count_in_state(dialling, CHANNEL_CLOSED) < dialling->count &&
           loop_turn(loop, deadline))
        continue;
    return count_in_state(dialling, CHANNEL_OPEN) > 0;
}

static struct channel *keep_winner(const struct dialling *dialling)
{
    struct channel *winner = NULL;

    for (size_t i = 0; i < dialling->count; i++) {
        if (!winner && dialling->attempts[i]->state == CHANNEL_OPEN)
            winner = dialling->attempts[i];
        else
            channel_close(dialling->attempts[i]);
    }
    return winner;
}

/* Each address gets a short head start on the next. A second round makes up for a lost packet. */
struct channel *connect_to_coordinator(struct arena *arena, struct loop *loop, const struct environment *job,
                                       const struct secret *secret, int64_t deadline, struct error *error)
{
    const uint16_t port = (uint16_t)environment_number(job, SESSION_ENV_PORT, UINT16_MAX, 0);
    struct dialling dialling = {0};
    bool open = false;

    for (int round = 1; round <= 2 && !open; round++) {
        const char *list = environment_get(job, SESSION_ENV_ADDRESSES);
        struct address_text item;
        struct address address;

        while (!open && dialling.count < MOST_ATTEMPTS && list_next(&list, ",", item.text, sizeof item.text)) {
            if (!address_parse(item.text, &address))
                continue;
            dialling.attempts[dialling.count] = ARENA_NEW(arena, struct channel, 1);
            channel_connect(dialling.attempts[dialling.count++], loop, secret, &address, port);
            open = wait_for_attempts(&dialling, loop, SMALLER(now_ms() + STAGGER_MS, deadline));
        }
        open =
            wait_for_attempts(&dialling, loop, round == 1 ? SMALLER(now_ms() + SECOND_ROUND_MS, deadline) : deadline);
    }

    struct channel *winner = keep_winner(&dialling);
    const int cause = dialling.count ? dialling.attempts[0]->cause : EINVAL;
    if (!winner)
        error_set(error, "cannot reach comm-tune's coordinator on port %u (%s)", port,
                  cause == ECONNREFUSED ? "it has ended, or a firewall refuses"
                  : cause               ? strerror(cause)
                                        : "no answer");
    return winner;
}
