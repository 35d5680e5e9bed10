/* How a step is to be treated: the words of --comm-tune and COMM_TUNE, on top of the site's policy. */
#pragma once

#include "core/base/finding_kind.h"
#include "core/base/net_list.h"
#include "core/base/socket.h"

enum { MAX_WORDS_LENGTH = 4096, MAX_REPORT_PATH = 1024, MAX_PROFILES = 8, MAX_PROFILE_NAME = 512 };

enum { LONGEST_TIMEOUT_MS = 300000, LONGEST_JOIN_MS = 120000 };

enum mode { MODE_OFF, MODE_OBSERVE, MODE_REPAIR, MODE_ON, MODE_STRICT };

/* What a job that did not ask for comm-tune is told. A stop is always explained. */
enum telling { TELL_FAULTS, TELL_ALL, TELL_NOTHING };

/* Flat, so that the plugin can hand it to the coordinator as it is. All zeros means off. */
struct options {
    enum mode mode;
    bool verbose, torch;
    bool hccl;
    bool bind_none, own_gpus, own_nics;
    bool ignored[FINDING_KINDS];
    struct net_list nets;
    uint32_t timeout_ms; /* 0 for the default */
    char report[MAX_REPORT_PATH];
    char profiles[MAX_PROFILES][MAX_PROFILE_NAME];
    size_t profile_count;

    /* No word sets these. */
    bool unasked; /* the mode is the site's default, and the job gets the least that makes it work */
    enum telling telling;
    bool unlogged;
    struct {
        bool is_set;
        enum severity to;
    } severities[FINDING_KINDS];
    struct net_list preferred, forbidden;
    struct port_range ports;
    uint32_t join_ms; /* 0 for the default */
};

/* Lays `words` over what is there. No words at all mean "on", and so do words without a mode where it was off. */
bool options_parse(struct options *options, const char *words, struct error *error);
bool options_add_profile(struct options *options, const char *name, struct error *error);

enum severity options_severity(const struct options *options, enum finding_kind kind);

const char *mode_name(enum mode mode);
bool mode_stops_on(enum mode mode, enum severity severity);

/* For the help texts. */
#define WORDS_IN_BRIEF                                                                                             \
    "on (default), strict, repair, observe, off, verbose, torch, ignore=FINDING, net=NAME|CIDR, timeout=SECONDS, " \
    "report=FILE, bind=auto|none, gpus=all|own, nics=all|own, profile=NAME"
