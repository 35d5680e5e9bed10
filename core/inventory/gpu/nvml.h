/* NVML, loaded on first use. It can take seconds or hang, so only a chore may call these. */
#pragma once

#include "core/util/base.h"

enum { NVML_PCI_SIZE = 32 };

bool nvml_driver_is_present(void);
bool nvml_pci_of_index(unsigned index, char pci[NVML_PCI_SIZE]);

/* Of a GPU's UUID, or of the GPU that a MIG slice is part of. */
bool nvml_pci_of_id(const char *id, char pci[NVML_PCI_SIZE]);
