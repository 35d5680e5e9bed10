/* The sources of a topology: the live node, XML files and snapshots. */
#pragma once

#include "core/inventory/host.h"
#include "core/model/node/visible_gpus.h"
#include "core/runtime/json.h"

enum { MAX_TOPOLOGY_FILE = 16 * 1024 * 1024 };

/* A topology, and the CPUs and GPUs that the process which read it was allowed to use. */
struct machine {
    struct topology topology;
    struct bitset cpus;
    struct visible_gpus gpus;
    bool has_placeholder_cpus;
};

/* xml.c: a small XML tree of elements and attributes, without text. */
enum { MAX_XML_DEPTH = 64, MAX_XML_ELEMENTS = 200000 };

struct element {
    const char *name;
    const char **attributes; /* name, value, name, value, NULL */
    struct element *parent, *children, *next;
};

const struct element *xml_parse(struct arena *arena, const char *bytes, size_t size, struct error *error);

/* "" where the element has no such attribute, or is NULL. */
const char *xml_attribute(const struct element *element, const char *name);
/* The first child of that name, or NULL. `element` may be NULL. */
const struct element *xml_child(const struct element *element, const char *name);

/* load.c. A file is hwloc XML, NCCL topology XML or a snapshot; a folder is a copy of /sys and /proc. */
bool machine_from_path(const char *path, struct machine *machine, struct error *error);
bool machine_from_bytes(const char *bytes, size_t size, struct machine *machine, struct error *error);

/* Applies an NCCL topology file, or NCCL's default one where `path` is NULL. */
bool machine_correct(struct machine *machine, const char *path, struct error *error);

/* `machine` starts out zeroed. */
bool machine_from_node(const struct environment *job, const struct inventory *inventory, struct machine *machine,
                       struct error *error);

/* hwloc.c. The first must run before any thread starts, since it sets hwloc's variables in this process. */
void prepare_discovery(const struct environment *job);
bool load_hwloc(struct error *error);
#define FULL_ADDRESS_INFO "CommTunePCIAddress"
/* Reads this node, or else the XML in hwloc's own syntax. */
bool read_with_hwloc(const char *xml, bool devices, struct machine *machine, struct error *error);
/* cache.c. The same for this node's devices, into a zeroed `machine`. Its `cpus` may be an earlier job's. */
bool read_devices_with_cache(struct machine *machine, struct error *error);
/* cpus.c. `machine` starts out zeroed. False where sysfs lacks a file, or has one that only hwloc can make sense of. */
bool read_cpus_from_sysfs(const char *root, struct machine *machine);
/* hwloc_import.c, nccl_xml.c */
bool import_hwloc_xml(struct arena *arena, const struct element *root, struct machine *machine, struct error *error);
bool read_nccl_xml(const struct element *root, struct topology *topology, struct error *error);
/* For a file on its own. Returns whether a <cpu> lacked an affinity, and so got a placeholder CPU for each GPU. */
bool add_missing_cpus(const struct element *root, struct topology *topology);
/* gpu/vendor.c: adds what the GPU drivers know, without starting a GPU runtime unless an id needs it. */
void identify_gpus(const char *root, const struct environment *job, struct topology *topology);

/* snapshot.c */
json_t *snapshot_to_json(const struct inventory *inventory, const struct machine *machine);
bool snapshot_from_json(const json_t *json, struct machine *machine, struct error *error);

/* devices.c: for the readers. */
struct pci_id {
    uint16_t class, vendor, device; /* a vendor of 0 is unknown */
};

enum {
    CLASS_ETHERNET = 0x0200,
    CLASS_INFINIBAND = 0x0207,
    CLASS_FABRIC = 0x0208,
    CLASS_OTHER_NETWORK = 0x0280,
    CLASS_VGA = 0x0300,
    CLASS_3D = 0x0302,
    CLASS_OTHER_DISPLAY = 0x0380,
    CLASS_OLD_INFINIBAND = 0x0c06,
    CLASS_ACCELERATOR = 0x1200,
};

/* DEVICE_KINDS for a device that is neither a GPU nor a NIC. Sets `vendor` for a GPU. */
enum device_kind classify_device(struct pci_id id, bool has_rdma, uint8_t *vendor);
bool set_pci_address(struct device *device, const char *text);
/* The index of the first GPU at a PCI address, or NONE. */
size_t find_gpu_at(const struct topology *topology, const char *pci);
bool add_device(struct topology *topology, const struct device *device, struct error *error);

/* Sets the device's kind and address first. It skips one that is neither a GPU nor a NIC. */
bool add_pci_device(struct topology *topology, struct device device, const char *address, struct pci_id id,
                    bool has_rdma, struct error *error);
/* Puts the devices in order, and checks that there is something to place tasks on. */
bool finish_topology(struct topology *topology, struct error *error);
