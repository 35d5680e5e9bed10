/* Parses the options of --comm-tune and COMM_TUNE. */
#pragma once

#include "core/model/options.h"

/* Applies `list` on top of `options`. An empty list means "on", and so does one without a mode if the mode was off. */
bool options_parse(struct options *options, const char *list, struct error *error);
bool options_add_profile(struct options *options, const char *name, struct error *error);

/* Seconds, or 0 for never. */
bool parse_stall(const char *value, uint32_t *ms, struct error *error);

/* For help texts and errors. The first is the default. */
#define OPTIONS_IN_BRIEF                                                                                             \
    "on, strict, repair, observe, off, verbose, debug, torch, jax, ignore=FINDING, net=NAME|CIDR, timeout=SECONDS, " \
    "report=FILE, capture=FILE, bind=auto|none, gpus=all|own, nics=all|own, scope=step|job, profile=NAME, "          \
    "watch[=SECONDS], kill=SECONDS"
