/* A node's hardware as a flat table of localities. It has no pointers, so it can be part of a node's plan. */
#pragma once

#include "core/util/bitset.h"

enum { MAX_TASKS_PER_NODE = 4096 };
enum {
    MAX_CPUS = BITSET_SIZE,
    MAX_NUMA_NODES = 128,
    MAX_GPUS = 64,
    MAX_NICS = 128,
    MAX_PCI_DEPTH = 16,
    MAX_GPU_ALIASES = 64,
    MAX_GPU_ID = 64
};

/* One hardware thread. `number` and `numa` are the operating system's, and the others only tell things apart. */
struct cpu {
    uint16_t number, core, numa, package;
};

enum device_kind {
    DEVICE_GPU,
    DEVICE_INFINIBAND,
    DEVICE_SLINGSHOT,
    DEVICE_EFA,
    DEVICE_OMNI_PATH,
    DEVICE_ROCE,
    DEVICE_ETHERNET,
    DEVICE_KINDS
};

struct device {
    enum device_kind kind;
    uint8_t vendor;        /* of a GPU: its index in gpu_vendors */
    uint8_t ordinal;       /* of a GPU whose runtime does not number by PCI address: its index there */
    char pci[20];          /* "" where it is on no PCI bus */
    char name[MAX_GPU_ID]; /* a NIC's RDMA device or else its interface; a GPU's UUID; or "" */
    char file[32];         /* of a GPU: the device file that a cgroup allows or denies; or "" */
    bool down;
    uint32_t link_mbs; /* of its PCIe link, in MB/s; 0 where unknown */
    struct bitset cpus;
    uint16_t bridges[MAX_PCI_DEPTH]; /* from the host bridge down */
    uint8_t depth;
    uint16_t numa_hint; /* for an NCCL topology that gives a NUMA node, but not its CPUs */
};

/* Another name for a GPU, or for a MIG slice of it. */
struct gpu_alias {
    char id[MAX_GPU_ID];
    uint8_t gpu;
};

typedef char variable_name[32];

/* How a vendor's runtime is told which GPUs to use. A name that the vendor does not have is "". */
struct gpu_variables {
    variable_name visible;
    variable_name nested;     /* selects among the GPUs that `visible` leaves */
    variable_name aliases[2]; /* of `nested`. The first is read where that is not set. */
    variable_name order;      /* set to PCI_BUS_ID, so that the runtime numbers the GPUs as Slurm does */
    char partition_prefix[8]; /* what precedes a GPU's UUID in the id of one of its partitions */
};

struct topology {
    size_t cpu_count, gpu_count, nic_count, alias_count;
    struct cpu cpus[MAX_CPUS];                    /* in topological order */
    struct device gpus[MAX_GPUS], nics[MAX_NICS]; /* by ordinal, then in PCI order */
    struct gpu_alias aliases[MAX_GPU_ALIASES];
    struct gpu_variables gpu_variables;
    bool has_gpu_slices; /* MIG: Slurm then numbers the slices, and not the entries of `gpus` */
};

/* A step's resources on the node, summed over its tasks. */
struct share {
    uint32_t tasks;
    struct bitset cpus; /* by the operating system's numbers; or else all that the agent may use */
    struct bitset gpus; /* where the job's variables show only one task's */
};

enum distance {
    DISTANCE_SWITCH,      /* below one PCIe switch */
    DISTANCE_HOST_BRIDGE, /* below one host bridge */
    DISTANCE_LOCAL,       /* the CPUs that a device is attached to */
    DISTANCE_NUMA,
    DISTANCE_SOCKET,
    DISTANCE_REMOTE, /* across sockets */
};

/* Some CPUs, with the NUMA nodes and packages that they are in. */
struct locality {
    struct bitset cpus, numas, packages;
};

struct locality locality_of(const struct topology *topology, const struct bitset *cpus);
enum distance locality_distance(const struct locality *a, const struct locality *b);
enum distance cpu_distance(const struct locality *locality, const struct cpu *cpu);

/* The number of bridges that two devices have in common above them. */
size_t shared_bridges(const struct device *a, const struct device *b);

struct bitset topology_cpus(const struct topology *topology);

/* Copies only the entries in use. */
void topology_copy(struct topology *to, const struct topology *from);

/* Whether the counts and strings of a table from another process are within bounds. */
bool topology_is_valid(const struct topology *topology);

const char *distance_name(enum distance distance);
