#include "core/rpc/inventory_record.h"

#include "core/runtime/record.h"

static const struct field interface_fields[] = {
    TEXT_FIELD(struct interface, name),
    NUMBER_FIELD(struct interface, mtu),
    NUMBER_FIELD(struct interface, speed),
    FLAG_FIELD(struct interface, up),
    FLAG_FIELD(struct interface, carrier),
    FLAG_FIELD(struct interface, loopback),
    FLAG_FIELD(struct interface, has_alias),
    FLAG_FIELD(struct interface, bridge),
    END_OF_FIELDS,
};

static const struct field endpoint_fields[] = {
    ADDRESS_FIELD(struct endpoint, address),
    NUMBER_FIELD(struct endpoint, interface),
    FLAG_FIELD(struct endpoint, shadowed),
    END_OF_FIELDS,
};

static const struct field setting_fields[] = {
    TEXT_FIELD(struct setting, name),          TEXT_FIELD(struct setting, value),
    OPTIONAL_TEXT_FIELD(struct setting, file), FLAG_FIELD(struct setting, locked),
    FLAG_FIELD(struct setting, of_profile),    END_OF_FIELDS,
};

static const struct field gid_fields[] = {
    NUMBER_FIELD(struct gid, index),
    ADDRESS_FIELD(struct gid, address),
    FLAG_FIELD(struct gid, routable),
    TEXT_FIELD(struct gid, netdev),
    END_OF_FIELDS,
};

static const struct field rdma_port_fields[] = {
    TEXT_FIELD(struct rdma_port, device),
    NUMBER_FIELD(struct rdma_port, number),
    TEXT_FIELD(struct rdma_port, state),
    NUMBER_FIELD(struct rdma_port, link_layer),
    NUMBER_FIELD(struct rdma_port, rate),
    NUMBER_FIELD(struct rdma_port, mtu),
    NUMBER_FIELD(struct rdma_port, pcie_width),
    NUMBER_FIELD(struct rdma_port, pcie_max_width),
    LIST_FIELD(struct rdma_port, gids, gid_count, gid_fields, MAX_GIDS),
    END_OF_FIELDS,
};

static const struct field rdma_fields[] = {
    LIST_FIELD(struct rdma_inventory, ports, port_count, rdma_port_fields, MAX_RDMA_PORTS),
    OPTIONAL_TEXT_FIELD(struct rdma_inventory, untested),
    FLAG_FIELD(struct rdma_inventory, lacks_verbs),
    END_OF_FIELDS,
};

static const struct field hccl_fields[] = {
    FLAG_FIELD(struct hccl_inventory, active),
    NUMBER_FIELD(struct hccl_inventory, taken_port),
    NUMBER_FIELD(struct hccl_inventory, taken_blocks),
    END_OF_FIELDS,
};

const struct field inventory_fields[] = {
    TEXT_FIELD(struct inventory, name),
    TEXT_FIELD(struct inventory, hostname),
    TEXT_FIELD(struct inventory, host_id),
    LIST_FIELD(struct inventory, interfaces, interface_count, interface_fields, MAX_INTERFACES),
    LIST_FIELD(struct inventory, endpoints, endpoint_count, endpoint_fields, MAX_ENDPOINTS),
    LIST_FIELD(struct inventory, settings, setting_count, setting_fields, MAX_INVENTORY_SETTINGS),
    RECORD_FIELD(struct inventory, rdma, rdma_fields),
    RECORD_FIELD(struct inventory, hccl, hccl_fields),
    OPTIONAL_TEXT_FIELD(struct inventory, nccl_version),
    OPTIONAL_TEXT_FIELD(struct inventory, nccl_plugin),
    FLAG_FIELD(struct inventory, has_slingshot),
    FLAG_FIELD(struct inventory, has_ascend),
    ADDRESS_FIELD(struct inventory, own_name),
    ADDRESS_FIELD(struct inventory, master_name),
    OPTIONAL_TEXT_FIELD(struct inventory, missing_program),
    NUMBER_FIELD(struct inventory, probe_port),
    NUMBER_FIELD(struct inventory, master_port),
    FLAG_FIELD(struct inventory, master_port_taken),
    END_OF_FIELDS,
};

bool inventory_from_json(struct arena *arena, const json_t *json, struct inventory *inventory, struct error *error)
{
    if (!record_from_json(arena, inventory_fields, json, inventory, error))
        return false;
    for (size_t i = 0; i < inventory->endpoint_count; i++)
        if (inventory->endpoints[i].interface >= inventory->interface_count ||
            inventory->endpoints[i].address.family == AF_UNSPEC)
            return FAIL(error, "endpoint %zu lacks its address or its interface", i);
    return true;
}

const struct field host_fields[] = {
    NUMBER_FIELD(struct host, memlock_kib),
    NUMBER_FIELD(struct host, open_files),
    NUMBER_FIELD(struct host, shm_free_mib),
    NUMBER_FIELD(struct host, granted_gpus),
    NUMBER_FIELD(struct host, gpudirect),
    NUMBER_FIELD(struct host, fabric_manager),
    OPTIONAL_TEXT_FIELD(struct host, acs_bridge),
    OPTIONAL_TEXT_FIELD(struct host, cpu_model),
    OPTIONAL_TEXT_FIELD(struct host, gpu_model),
    OPTIONAL_TEXT_FIELD(struct host, driver_version),
    OPTIONAL_TEXT_FIELD(struct host, mpi_version),
    FLAG_FIELD(struct host, is_mpi_program),
    FLAG_FIELD(struct host, has_pmi),
    END_OF_FIELDS,
};

const struct field resources_fields[] = {
    OPTIONAL_TEXT_FIELD(struct resources, failure),
    NUMBER_FIELD(struct resources, gpus),
    NUMBER_FIELD(struct resources, cpus),
    NUMBER_FIELD(struct resources, remote_tasks),
    FLAG_FIELD(struct resources, devices_constrained),
    RECORD_FIELD(struct resources, host, host_fields),
    END_OF_FIELDS,
};
