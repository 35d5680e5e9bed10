/* Libraries that most launches do not need are loaded on first use, since each one delays the start of the program. */
#pragma once

#include "core/util/base.h"

#include <dlfcn.h>

/* For a list macro of function names: the first makes the members of a struct, and the second fills it in. */
#define LAZY_MEMBER(name) __typeof__(name) *(name);
#define LAZY_LOOKUP(name) &&(functions->name = dlsym(library, #name))

/* Declares `static bool LOADER(struct error *)`, which fills in TABLE once. One thread at a time may call it. */
#define LAZY_LIBRARY(loader, table, file, list)                                     \
    static struct {                                                                 \
        bool is_loaded;                                                             \
        list(LAZY_MEMBER)                                                           \
    }(table);                                                                       \
    static bool loader(struct error *error)                                         \
    {                                                                               \
        __typeof__(table) *functions = &(table);                                    \
        void *library = functions->is_loaded ? NULL : dlopen(file, RTLD_NOW);       \
                                                                                    \
        functions->is_loaded |= library list(LAZY_LOOKUP);                          \
        return functions->is_loaded || FAIL(error, "dlopen failed: %s", dlerror()); \
    }
