/* A step's inputs and its decision as one file, which `replay` reads. docs/reference.md describes the format. */
#pragma once

#include "core/model/plan.h"
#include "core/runtime/json.h"

enum { MAX_CAPTURE_SIZE = 256 * 1024 * 1024 };

struct capture {
    struct step step;
    const char *release; /* that wrote it */
    json_t *decision;    /* for the caller to free */
};

/* `snapshot` is the first node's, or NULL. */
json_t *capture_to_json(const struct step *step, const struct plan *plan, json_t *snapshot);

/* Whatever the text, a step that this accepts can be planned. */
bool capture_parse(struct arena *arena, const char *text, size_t size, struct capture *capture, struct error *error);

/* What a capture records of a plan. It holds no wording, so that two releases can be compared. */
json_t *decision_json(const struct step *step, const struct plan *plan);

/* options.c */
json_t *options_to_json(const struct options *options);
bool options_from_json(struct arena *arena, const json_t *json, struct options *options, struct error *error);

/* secrets.c */
bool may_be_secret(const char *variable);
struct step without_secrets(struct arena *arena, const struct step *step);
