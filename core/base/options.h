/* The words of --comm-tune and COMM_TUNE. */
#pragma once

#include "core/base/finding_kind.h"

enum { MAX_WORDS_LENGTH = 4096, MAX_NETS = 16, MAX_NET_LENGTH = 64, MAX_REPORT_PATH = 1024 };

enum mode { MODE_OFF, MODE_OBSERVE, MODE_REPAIR, MODE_ON, MODE_STRICT };

/* Flat, so that the plugin can hand it to the coordinator as it is. All zeros means off. */
struct options {
    enum mode mode;
    bool verbose, torch;
    bool hccl;
    bool bind_none, own_gpus, own_nics;
    bool ignored[FINDING_KINDS];
    char nets[MAX_NETS][MAX_NET_LENGTH];
    size_t net_count;
    uint32_t timeout_ms; /* 0 for the default */
    char report[MAX_REPORT_PATH];
};

/* Lays `words` over what is there. No words at all mean "on", and so do words without a mode where it was off. */
bool options_parse(struct options *options, const char *words, struct error *error);

const char *mode_name(enum mode mode);
bool mode_stops_on(enum mode mode, enum severity severity);
