/* Reads a node's interfaces, RDMA ports and library settings. */
#pragma once

#include "core/model/inventory.h"
#include "core/runtime/text.h"
#include "core/util/os/environment.h"

bool inventory_read_interfaces(struct arena *arena, struct inventory *inventory, struct error *error);
bool inventory_read_settings(struct arena *arena, struct inventory *inventory, const struct environment *job,
                             struct error *error);

/* Only the variables that the plan judges leave the node. The rest of the environment may hold secrets. */
bool is_inventory_setting(const char *name);

/* The two halves of inventory_read_settings. The first can block on a file system or a name service. */
struct library;
struct library_files {
    struct inventory inventory; /* only its settings are used */
    const char *too_long, *too_large;
    bool is_incomplete;
};

void read_library_files(struct arena *arena, const struct library *library, const struct environment *job,
                        struct library_files *found);
bool inventory_merge_settings(struct arena *arena, struct inventory *inventory, const struct environment *job,
                              const struct library_files *files, size_t count, struct error *error);

void inventory_read_profile(struct arena *arena, struct inventory *inventory, const char *lines);
void inventory_read_identity(struct arena *arena, struct inventory *inventory);
void inventory_read_hccl(struct inventory *inventory);

/* Whether the job was allocated GPUs of any vendor. Always true outside Slurm. */
bool job_may_have_gpus(const struct environment *job);
/* They read only sysfs, below `root`. A driver can block such a read. The second adds rates, GIDs and GPUs. */
void inventory_list_rdma_ports(struct arena *arena, struct rdma_inventory *rdma, const char *root);
void inventory_read_rdma(struct arena *arena, struct rdma_inventory *rdma, const char *root);

/* The entries of a folder, with numbers in numeric order (mlx5_2 before mlx5_10). Empty where it cannot be read. */
struct strings list_folder(struct arena *arena, const char *path_format, ...) PRINTF_LIKE(2, 3);
