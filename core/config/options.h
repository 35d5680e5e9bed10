/* Parses the options of --comm-tune and COMM_TUNE. */
#pragma once

#include "core/model/options.h"

/* Lays `words` over what is there. No words at all mean "on", and so do words without a mode where it was off. */
bool options_parse(struct options *options, const char *words, struct error *error);
bool options_add_profile(struct options *options, const char *name, struct error *error);

/* For the help texts. */
#define OPTIONS_IN_BRIEF                                                                                           \
    "on (default), strict, repair, observe, off, verbose, torch, ignore=FINDING, net=NAME|CIDR, timeout=SECONDS, " \
    "report=FILE, bind=auto|none, gpus=all|own, nics=all|own, profile=NAME"
