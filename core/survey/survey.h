/* The first stage: what one node knows about itself and about the job's settings. */
#pragma once

#include "core/base/arena.h"
#include "core/base/environment.h"
#include "core/base/socket.h"
#include "core/policy/profile.h"
#include "core/survey/rdma.h"

enum { MAX_INTERFACES = 4096, MAX_ENDPOINTS = 4096, MAX_SETTINGS = 1024, MAX_SETTING_LENGTH = 4096 };
enum { MAX_SURVEYED_SETTINGS = MAX_SETTINGS + MAX_PROFILE_VARIABLES };

struct interface {
    const char *name;
    uint32_t mtu;
    uint32_t speed; /* declared, in Mb/s; 0 where unknown */
    bool up, carrier, loopback, bridge;
    bool has_alias; /* one of its addresses has a label, such as eth0:1 */
};

/* One address of an interface that is up. They keep the kernel's order, because libraries choose by it. */
struct endpoint {
    struct address address;
    size_t interface;
    bool shadowed; /* another interface in the same subnet has the route */
};

/* A variable, or a line of a library's configuration file under the name of its variable. */
struct setting {
    const char *name, *value;
    const char *file; /* NULL for the environment */
    bool locked;      /* the environment cannot override it */
    bool of_profile;  /* it takes effect only once comm-tune sets it */
};

/* The blocks that comm-tune picks from lie above the usual ephemeral ports. */
enum { HCCL_BLOCK_SIZE = 32, HCCL_BLOCKS = 32, HCCL_FIRST_PORT = 61440 };

struct hccl_survey {
    bool active;
    uint16_t taken_port;   /* in the job's own block */
    uint32_t taken_blocks; /* a bit for each */
};

struct survey {
    const char *name;     /* the scheduler's name for the node */
    const char *hostname; /* the node's own */
    const char *host_id;  /* equal for nodes that share one network stack */

    struct interface *interfaces;
    size_t interface_count;
    struct endpoint *endpoints;
    size_t endpoint_count;
    struct setting *settings; /* the one that wins comes first */
    size_t setting_count;
    struct rdma_survey rdma;
    struct hccl_survey hccl;
    const char *nccl_version, *nccl_plugin; /* where they are found */
    bool has_slingshot, has_ascend;

    struct address own_name;    /* what the host name resolves to here, where that matters */
    struct address master_name; /* likewise for MASTER_ADDR */

    const char *missing_program; /* the job's, where the launcher did not find it here */

    uint16_t probe_port;
    uint16_t master_port; /* held open on the first node of a `torch` step */
    bool master_port_taken;
};

bool survey_interfaces(struct arena *arena, struct survey *survey, struct error *error);
bool survey_settings(struct arena *arena, struct survey *survey, const struct environment *job, struct error *error);
void survey_profile(struct arena *arena, struct survey *survey, const char *lines);
void survey_identity(struct arena *arena, struct survey *survey);
void survey_hccl(struct survey *survey);

/* The setting in force, or NULL. An empty variable counts as unset, and uncovers what a file says. */
const struct setting *survey_setting(const struct survey *survey, const char *name);
const char *survey_value(const struct survey *survey, const char *name);

/* Where a name appears at all, even with an empty value. */
const struct setting *survey_variable(const struct survey *survey, const char *name);
const struct setting *survey_file_line(const struct survey *survey, const char *name);

/* The ports that the job's libraries were told to listen on. Open MPI has a range of its own even where it was not. */
struct port_range survey_job_ports(const struct survey *survey, bool open_mpi_alone);

/* Indexes, or NONE. */
size_t survey_find_interface(const struct survey *survey, const char *name);
size_t survey_find_endpoint(const struct survey *survey, const struct address *address);

const struct interface *endpoint_interface(const struct survey *survey, size_t endpoint);
