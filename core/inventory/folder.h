#pragma once

#include "core/inventory/inventory.h"
