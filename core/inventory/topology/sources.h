/* Every way to a topology. */
#pragma once

#include "core/inventory/inventory.h"
#include "core/inventory/topology/xml.h"
#include "core/model/node/visible_gpus.h"
#include "core/runtime/json.h"

enum { MAX_TOPOLOGY_FILE = 16 * 1024 * 1024 };

/* A topology, and the part of it that was open to whoever looked. */
struct machine {
    struct topology topology;
    struct bitset cpus;
    struct visible_gpus gpus;
};

/* load.c. A file is hwloc XML, NCCL topology XML or a snapshot; a folder is a copy of /sys and /proc. */
bool machine_from_path(const char *path, struct machine *machine, struct error *error);
bool machine_from_bytes(const char *bytes, size_t size, struct machine *machine, struct error *error);

/* Applies an NCCL topology file, or NCCL's default one where `path` is NULL. */
bool machine_correct(struct machine *machine, const char *path, struct error *error);

/* live.c. The first must run before any thread starts, since it sets hwloc's variables in this process. */
void prepare_discovery(const struct environment *job);
bool discover(const char *root, bool devices, struct machine *machine, struct error *error);
bool machine_from_node(const struct environment *job, const struct inventory *inventory, struct machine *machine,
                       struct error *error);

/* gpus.c: adds what the GPU drivers know, without starting a GPU runtime unless an id needs it. */
void identify_gpus(const char *root, const struct environment *job, struct topology *topology);

/* hwloc_xml.c, nccl_xml.c */
bool read_hwloc_xml(const struct element *root, struct machine *machine, struct error *error);
bool read_nccl_xml(const struct element *root, struct topology *topology, struct error *error);

/* snapshot.c */
json_t *snapshot_to_json(const struct inventory *inventory, const struct machine *machine);
bool snapshot_from_json(const json_t *json, struct machine *machine, struct error *error);

/* devices.c: for the readers. */
struct pci_id {
    uint16_t class, vendor, device; /* a vendor of 0 is unknown */
};

/* DEVICE_KINDS for a device that is neither a GPU nor a NIC. */
enum device_kind classify_device(struct pci_id id, bool has_rdma);
bool set_pci_address(struct device *device, const char *text);
bool add_device(struct topology *topology, const struct device *device, struct error *error);

/* Puts the devices in order, and checks that there is something to place tasks on. */
bool finish_topology(struct topology *topology, struct error *error);
