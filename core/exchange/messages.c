#include "core/exchange/messages.h"

#include "core/apply/node_plan.h"
#include "core/decide/map.h"

const struct field join_fields[] = {
    NUMBER_FIELD(struct join, protocol),   TEXT_FIELD(struct join, release),   TEXT_FIELD(struct join, node),
    NUMBER_FIELD(struct join, first_rank), NUMBER_FIELD(struct join, tasks),   NUMBER_FIELD(struct join, world_size),
    NUMBER_FIELD(struct join, job_id),     NUMBER_FIELD(struct join, step_id), END_OF_FIELDS,
};

static const struct field card_address_fields[] = {
    ADDRESS_FIELD(struct card_address, address),
    NUMBER_FIELD(struct card_address, endpoint),
    NUMBER_FIELD(struct card_address, interface),
    NUMBER_FIELD(struct card_address, network),
    NUMBER_FIELD(struct card_address, mtu),
    NUMBER_FIELD(struct card_address, speed),
    END_OF_FIELDS,
};

static const struct field card_gid_fields[] = {
    NUMBER_FIELD(struct card_gid, index),
    NUMBER_FIELD(struct card_gid, kind),
    END_OF_FIELDS,
};

static const struct field card_port_fields[] = {
    NUMBER_FIELD(struct card_port, port),
    NUMBER_FIELD(struct card_port, rail),
    NUMBER_FIELD(struct card_port, own_gid),
    FLAG_FIELD(struct card_port, ethernet),
    LIST_FIELD(struct card_port, gids, gid_count, card_gid_fields, MAX_GIDS),
    END_OF_FIELDS,
};

const struct field card_fields[] = {
    LIST_FIELD(struct card, ports, port_count, card_port_fields, MAX_RDMA_PORTS),
    NUMBER_FIELD(struct card, node),
    TEXT_FIELD(struct card, name),
    TEXT_FIELD(struct card, hostname),
    NUMBER_FIELD(struct card, probe_port),
    NUMBER_FIELD(struct card, master_port),
    LIST_FIELD(struct card, addresses, address_count, card_address_fields, MAX_PROBED_ENDPOINTS),
    END_OF_FIELDS,
};

const struct field cards_fields[] = {
    LIST_FIELD(struct cards, items, count, card_fields, MAX_PEERS + 1),
    END_OF_FIELDS,
};

static const struct field miss_fields[] = {
    NUMBER_FIELD(struct miss, node),
    NUMBER_FIELD(struct miss, endpoint),
    NUMBER_FIELD(struct miss, path),
    NUMBER_FIELD(struct miss, result),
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
    END_OF_FIELDS,
};

static const struct field evidence_fields[] = {
    LIST_FIELD(struct evidence, surprises, surprise_count, outcome_fields, 2 * MAX_PEERS * MAX_RDMA_PORTS),
    NUMBER_FIELD(struct evidence, passed),
    LIST_FIELD(struct evidence, misses, miss_count, miss_fields, (size_t)MAX_PEERS *MAX_PROBED_ENDPOINTS *PATHS),
    LIST_FIELD(struct evidence, rates, rate_count, rate_fields, MAX_PROBED_ENDPOINTS),
    LIST_FIELD(struct evidence, bad_names, bad_name_count, bad_name_fields, MAX_PEERS + 1),
    FLAG_FIELD(struct evidence, busy),
    END_OF_FIELDS,
};

const struct field evidence_message_fields[] = {
    RECORD_FIELD(struct evidence_message, evidence, evidence_fields),
    NUMBER_FIELD(struct evidence_message, poll),
    FLAG_FIELD(struct evidence_message, settled),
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

static const struct field raising_fields[] = {
    FLAG_FIELD(struct raising, memlock),
    NUMBER_FIELD(struct raising, open_files),
    END_OF_FIELDS,
};

static const struct field placing_fields[] = {
    FLAG_FIELD(struct placing, places),   FLAG_FIELD(struct placing, binds),   FLAG_FIELD(struct placing, own_gpus),
    FLAG_FIELD(struct placing, own_nics), FLAG_FIELD(struct placing, verbose), END_OF_FIELDS,
};

const struct field proposal_fields[] = {
    NUMBER_FIELD(struct proposal, outcome),
    RECORD_FIELD(struct proposal, node, node_variables_fields),
    RECORD_FIELD(struct proposal, placing, placing_fields),
    RECORD_FIELD(struct proposal, raising, raising_fields),
    FLAG_FIELD(struct proposal, torch),
    END_OF_FIELDS,
};

static const struct field way_fields[] = {
    NUMBER_FIELD(struct destination, from),
    NUMBER_FIELD(struct destination, to),
    ADDRESS_FIELD(struct destination, address),
    NUMBER_FIELD(struct destination, port),
    END_OF_FIELDS,
};

static const struct field gauge_order_fields[] = {
    RECORD_FIELD(struct gauge_order, way, way_fields),
    FLAG_FIELD(struct gauge_order, rdma),
    RECORD_FIELD(struct gauge_order, from, end_fields),
    RECORD_FIELD(struct gauge_order, to, end_fields),
    NUMBER_FIELD(struct gauge_order, stream_ms),
    NUMBER_FIELD(struct gauge_order, patience_ms),
    END_OF_FIELDS,
};

const struct field gauge_message_fields[] = {
    NUMBER_FIELD(struct gauge_message, slot),
    NUMBER_FIELD(struct gauge_message, slot_ms),
    RECORD_FIELD(struct gauge_message, order, gauge_order_fields),
    END_OF_FIELDS,
};

static const struct field reading_fields[] = {
    NUMBER_FIELD(struct reading, result),
    NUMBER_FIELD(struct reading, kbps),
    NUMBER_FIELD(struct reading, round_trip_ns),
    FLAG_FIELD(struct reading, cpu_bound),
    END_OF_FIELDS,
};

const struct field reading_message_fields[] = {
    NUMBER_FIELD(struct reading_message, slot),
    RECORD_FIELD(struct reading_message, reading, reading_fields),
    END_OF_FIELDS,
};
