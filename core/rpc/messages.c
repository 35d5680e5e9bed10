#include "core/rpc/messages.h"

#include "core/runtime/environment_list.h"
#include "core/spawn/request.h"
#include "core/util/os/file.h"
#include "core/util/os/process.h"

#include <stdlib.h>
#include <string.h>

const struct field join_fields[] = {
    NUMBER_FIELD(struct join, protocol),   TEXT_FIELD(struct join, release),   TEXT_FIELD(struct join, node),
    NUMBER_FIELD(struct join, first_rank), NUMBER_FIELD(struct join, tasks),   NUMBER_FIELD(struct join, world_size),
    NUMBER_FIELD(struct join, job_id),     NUMBER_FIELD(struct join, step_id), END_OF_FIELDS,
};

static const struct field peer_address_fields[] = {
    ADDRESS_FIELD(struct peer_address, address),
    NUMBER_FIELD(struct peer_address, endpoint),
    NUMBER_FIELD(struct peer_address, interface),
    NUMBER_FIELD(struct peer_address, network),
    NUMBER_FIELD(struct peer_address, mtu),
    NUMBER_FIELD(struct peer_address, speed),
    END_OF_FIELDS,
};

static const struct field peer_gid_fields[] = {
    NUMBER_FIELD(struct peer_gid, index),
    NUMBER_FIELD(struct peer_gid, kind),
    END_OF_FIELDS,
};

static const struct field peer_port_fields[] = {
    NUMBER_FIELD(struct peer_port, port),
    NUMBER_FIELD(struct peer_port, rail),
    NUMBER_FIELD(struct peer_port, own_gid),
    FLAG_FIELD(struct peer_port, ethernet),
    LIST_FIELD(struct peer_port, gids, gid_count, peer_gid_fields, MAX_GIDS),
    END_OF_FIELDS,
};

const struct field peer_info_fields[] = {
    LIST_FIELD(struct peer_info, ports, port_count, peer_port_fields, MAX_RDMA_PORTS),
    NUMBER_FIELD(struct peer_info, node),
    TEXT_FIELD(struct peer_info, name),
    TEXT_FIELD(struct peer_info, hostname),
    NUMBER_FIELD(struct peer_info, probe_port),
    NUMBER_FIELD(struct peer_info, master_port),
    LIST_FIELD(struct peer_info, addresses, address_count, peer_address_fields, MAX_PROBED_ENDPOINTS),
    END_OF_FIELDS,
};

const struct field peer_list_fields[] = {
    LIST_FIELD(struct peer_list, items, count, peer_info_fields, MAX_PEERS + 1),
    END_OF_FIELDS,
};

static const struct field call_error_fields[] = {
    OPTIONAL_TEXT_FIELD(struct call_error, call),
    NUMBER_FIELD(struct call_error, code),
    OPTIONAL_TEXT_FIELD(struct call_error, text),
    END_OF_FIELDS,
};

static const struct field probe_failure_fields[] = {
    NUMBER_FIELD(struct probe_failure, node),
    NUMBER_FIELD(struct probe_failure, endpoint),
    NUMBER_FIELD(struct probe_failure, path),
    NUMBER_FIELD(struct probe_failure, result),
    RECORD_FIELD(struct probe_failure, error, call_error_fields),
    END_OF_FIELDS,
};

static const struct field rate_fields[] = {
    NUMBER_FIELD(struct rate, interface),
    NUMBER_FIELD(struct rate, mbps),
    FLAG_FIELD(struct rate, slow),
    END_OF_FIELDS,
};

static const struct field bad_name_fields[] = {
    NUMBER_FIELD(struct bad_name, node),
    TEXT_FIELD(struct bad_name, name),
    ADDRESS_FIELD(struct bad_name, resolved),
    END_OF_FIELDS,
};

static const struct field end_fields[] = {
    NUMBER_FIELD(struct rdma_end, port),
    NUMBER_FIELD(struct rdma_end, gid),
    END_OF_FIELDS,
};

static const struct field outcome_fields[] = {
    NUMBER_FIELD(struct rdma_outcome, node),
    RECORD_FIELD(struct rdma_outcome, from, end_fields),
    RECORD_FIELD(struct rdma_outcome, to, end_fields),
    NUMBER_FIELD(struct rdma_outcome, result),
    RECORD_FIELD(struct rdma_outcome, error, call_error_fields),
    END_OF_FIELDS,
};

static const struct field probe_results_fields[] = {
    LIST_FIELD(struct probe_results, rdma_outcomes, rdma_outcome_count, outcome_fields, 2 * MAX_PEERS * MAX_RDMA_PORTS),
    NUMBER_FIELD(struct probe_results, passed),
    LIST_FIELD(struct probe_results, failures, failure_count, probe_failure_fields,
               (size_t)MAX_PEERS *MAX_PROBED_ENDPOINTS *PATHS),
    LIST_FIELD(struct probe_results, rates, rate_count, rate_fields, MAX_PROBED_ENDPOINTS),
    LIST_FIELD(struct probe_results, bad_names, bad_name_count, bad_name_fields, MAX_PEERS + 1),
    FLAG_FIELD(struct probe_results, busy),
    END_OF_FIELDS,
};

const struct field results_message_fields[] = {
    RECORD_FIELD(struct results_message, probe_results, probe_results_fields),
    NUMBER_FIELD(struct results_message, poll),
    FLAG_FIELD(struct results_message, settled),
    END_OF_FIELDS,
};

static const struct field variable_fields[] = {
    TEXT_FIELD(struct variable, name),
    OPTIONAL_TEXT_FIELD(struct variable, value),
    OPTIONAL_TEXT_FIELD(struct variable, seen),
    OPTIONAL_TEXT_FIELD(struct variable, rival),
    END_OF_FIELDS,
};

static const struct field node_variables_fields[] = {
    LIST_FIELD(struct node_variables, items, count, variable_fields, MAX_ASSIGNMENTS),
    OPTIONAL_TEXT_FIELD(struct node_variables, interfaces),
    OPTIONAL_TEXT_FIELD(struct node_variables, ports),
    END_OF_FIELDS,
};

static const struct field limit_plan_fields[] = {
    FLAG_FIELD(struct limit_plan, memlock),
    NUMBER_FIELD(struct limit_plan, open_files),
    END_OF_FIELDS,
};

static const struct field binding_plan_fields[] = {
    FLAG_FIELD(struct binding_plan, places),   FLAG_FIELD(struct binding_plan, binds),
    FLAG_FIELD(struct binding_plan, own_gpus), FLAG_FIELD(struct binding_plan, own_nics),
    FLAG_FIELD(struct binding_plan, verbose),  END_OF_FIELDS,
};

const struct field proposal_fields[] = {
    NUMBER_FIELD(struct proposal, outcome),
    RECORD_FIELD(struct proposal, node, node_variables_fields),
    RECORD_FIELD(struct proposal, binding_plan, binding_plan_fields),
    RECORD_FIELD(struct proposal, limit_plan, limit_plan_fields),
    FLAG_FIELD(struct proposal, torch),
    END_OF_FIELDS,
};

static const struct field destination_fields[] = {
    NUMBER_FIELD(struct destination, from),
    NUMBER_FIELD(struct destination, to),
    ADDRESS_FIELD(struct destination, address),
    NUMBER_FIELD(struct destination, port),
    END_OF_FIELDS,
};

static const struct field bandwidth_test_order_fields[] = {
    RECORD_FIELD(struct bandwidth_test_order, way, destination_fields),
    FLAG_FIELD(struct bandwidth_test_order, rdma),
    RECORD_FIELD(struct bandwidth_test_order, from, end_fields),
    RECORD_FIELD(struct bandwidth_test_order, to, end_fields),
    NUMBER_FIELD(struct bandwidth_test_order, stream_ms),
    NUMBER_FIELD(struct bandwidth_test_order, timeout_ms),
    END_OF_FIELDS,
};

const struct field bandwidth_test_message_fields[] = {
    NUMBER_FIELD(struct bandwidth_test_message, slot),
    NUMBER_FIELD(struct bandwidth_test_message, slot_ms),
    RECORD_FIELD(struct bandwidth_test_message, order, bandwidth_test_order_fields),
    END_OF_FIELDS,
};

static const struct field measurement_fields[] = {
    NUMBER_FIELD(struct measurement, result),
    NUMBER_FIELD(struct measurement, kbps),
    NUMBER_FIELD(struct measurement, round_trip_ns),
    FLAG_FIELD(struct measurement, cpu_bound),
    RECORD_FIELD(struct measurement, error, call_error_fields),
    END_OF_FIELDS,
};

const struct field measurement_message_fields[] = {
    NUMBER_FIELD(struct measurement_message, slot),
    RECORD_FIELD(struct measurement_message, measurement, measurement_fields),
    END_OF_FIELDS,
};

bool request_read(struct arena *arena, void *request, size_t request_size, struct environment *job, struct error *error)
{
    enum { MAX_REQUEST = 16 * 1024 * 1024 };
    const struct request_header expected = {COMM_TUNE_VERSION, (uint32_t)request_size, sizeof(struct node_plan)};
    size_t size = 0;
    char *bytes = read_fd(CHILD_REQUEST_FD, MAX_REQUEST, &size, error);

    if (!bytes)
        return FAIL(error, "cannot read the job's environment: %s", error->text);
    const bool valid = size >= request_size && memcmp(bytes, &expected, sizeof expected) == 0;
    if (valid) {
        memcpy(request, bytes, request_size);
        *job = environment_from_block(arena, bytes + request_size, size - request_size);
    }
    free(bytes);
    return valid || FAIL(error, "the plugin and the helper come from different builds");
}
