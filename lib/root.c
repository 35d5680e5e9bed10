/* Rank 0's side of a bootstrap: it hears every rank, and gives each phase's verdict. */
#include "lib/bootstrap.h"

#include "core/util/clock.h"
#include "core/util/string.h"

#include <stdlib.h>
#include <string.h>

struct root {
    struct bootstrap *bootstrap;
    struct star star;
};

static bool has_said(const struct link *link, enum note_kind kind)
{
    return link->known && link->note.kind >= kind;
}

/*
 * Once a rank has failed or died, the others get a moment more: an error in one rank is often only the echo of
 * another's death. In the first phase all are waited for, because a rank that has not arrived could not be told.
 */
static void hear_all(struct root *root, enum note_kind kind, const struct worker *own)
{
    const commtune_courier *courier = root->bootstrap->courier;
    const int64_t margin = verdict_margin(root->bootstrap);
    struct star *star = &root->star;
    bool delivering = kind == NOTE_OPENED;

    star->deadline = root->bootstrap->deadline;
    while (now_ms() < star->deadline - margin) {
        size_t silent = own && !own->done;
        bool failure = false;

        for (int rank = 1; rank < star->size; rank++) {
            const struct link *link = &star->links[rank];

            silent += !has_said(link, kind) && !link->lost;
            failure |= link->lost || link->note.error.status != COMMTUNE_OK;
        }
        if (silent == 0)
            return;
        if (failure && kind == NOTE_JOINED)
            star->deadline = SMALLER(star->deadline, now_ms() + 2 * margin);
        delivering = delivering && courier->poll(courier->context) == 0;
        star_poll(star, 1);
    }
}

static bool find_missing(struct root *root, enum note_kind kind, bool silent_too, commtune_error *error)
{
    const struct star *star = &root->star;
    int first = -1, count = 0;
    char node[sizeof error->node];

    for (int rank = star->size - 1; rank > 0; rank--) {
        const struct link *link = &star->links[rank];

        if (link->lost ? link->note.error.status == COMMTUNE_OK : silent_too && !has_said(link, kind)) {
            first = rank;
            count++;
        }
    }
    if (count == 0)
        return false;
    const struct link *link = &star->links[first];
    string_copy(node, sizeof node, link->note.node);
    if (!link->known)
        node_of_rank(root->bootstrap->courier, first, node, sizeof node);
    set_error(error, COMMTUNE_RANK_MISSING, "%s",
              link->lost    ? "it died during the bootstrap"
              : link->known ? "it stopped answering"
                            : "it never arrived");
    if (count > 1)
        string_append(error->message, sizeof error->message, " (and %d more)", count - 1);
    blame_rank(error, first, node);
    return true;
}

static bool find_failed(const struct star *star, bool timeouts_too, commtune_error *error)
{
    for (int rank = 0; rank < star->size; rank++) {
        const struct note *note = &star->links[rank].note;

        if (note->error.status != COMMTUNE_OK && (timeouts_too || note->error.status != COMMTUNE_TIMEOUT)) {
            *error = note->error;
            blame_rank(error, rank, note->node);
            return true;
        }
    }
    return false;
}

static int compare_gpus(const void *left, const void *right)
{
    const struct note *a = *(const struct note *const *)left, *b = *(const struct note *const *)right;
    const int order = strcmp(a->host, b->host);

    return order ? order : memcmp(a->uuid, b->uuid, sizeof a->uuid);
}

static bool find_duplicate(const struct star *star, commtune_error *error)
{
    const struct note **notes = calloc((size_t)star->size, sizeof(struct note *));
    bool found = false;

    for (int rank = 0; notes && rank < star->size; rank++)
        notes[rank] = &star->links[rank].note;
    if (notes)
        qsort(notes, (size_t)star->size, sizeof(struct note *), compare_gpus);
    for (int i = 1; notes && !found && i < star->size; i++) {
        if (compare_gpus(&notes[i - 1], &notes[i]) != 0)
            continue;
        set_error(error, COMMTUNE_DUPLICATE_GPU, "it is on the same GPU (%s) as rank %d", notes[i]->pci,
                  SMALLER(notes[i - 1]->rank, notes[i]->rank));
        blame_rank(error, LARGER(notes[i - 1]->rank, notes[i]->rank), notes[i]->node);
        found = true;
    }
    free(notes);
    return found;
}

/* The likeliest cause first: a death, then an error, then silence, and last a wait that ran out. */
static bool close_phase(struct root *root, enum note_kind kind, struct note *verdict)
{
    struct star *star = &root->star;
    commtune_error *error = &verdict->error;

    *verdict = (struct note){.kind = NOTE_VERDICT};
    star->links[0].note = own_note(root->bootstrap, kind);
    const bool failed =
        find_missing(root, kind, false, error) || find_failed(star, false, error) ||
        find_missing(root, kind, true, error) || find_failed(star, true, error) ||
        (kind == NOTE_OPENED && (find_duplicate(star, error) || !NCCL(error, ncclGetUniqueId, &verdict->id)));

    star_tell_all(star, verdict);
    *root->bootstrap->error = *error;
    return !failed;
}

static bool lead(struct root *root)
{
    struct bootstrap *bootstrap = root->bootstrap;
    const commtune_courier *courier = bootstrap->courier;
    struct note verdict;

    if (!star_open(&root->star, courier->size, bootstrap->error))
        return false;
    /* A send fails where its rank is dead already, and hearing the ranks then shows which one that is. */
    courier->start(courier->context, &root->star.invitation, sizeof root->star.invitation);
    hear_all(root, NOTE_OPENED, bootstrap->opening->worker);
    if (!close_phase(root, NOTE_OPENED, &verdict))
        return false;

    bootstrap->deadline = now_ms() + bootstrap->settings.timeout_ms;
    bootstrap->joining = start_joining(bootstrap->opening, &verdict.id, 0, courier->size,
                                       bootstrap->settings.nccl_config, bootstrap->error);
    hear_all(root, NOTE_JOINED, bootstrap->joining ? bootstrap->joining->worker : NULL);
    return close_phase(root, NOTE_JOINED, &verdict);
}

bool bootstrap_root(struct bootstrap *bootstrap)
{
    struct root root = {.bootstrap = bootstrap};
    const bool works = lead(&root);

    star_close(&root.star);
    return works;
}
