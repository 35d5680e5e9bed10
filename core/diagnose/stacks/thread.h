/* Copies a thread's registers and stack. It needs the right to trace the process. */
#pragma once

#include "core/util/base.h"

enum { MAX_REGISTERS = 32, STACK_COPY_SIZE = 256 * 1024 };

struct thread_copy {
    uint64_t registers[MAX_REGISTERS]; /* in DWARF's order */
    size_t register_count;             /* 0 where only the next two are known */
    uint64_t program_counter, stack_pointer;
    uint8_t stack[STACK_COPY_SIZE];
    size_t stack_size;
    bool is_blocked;
};

/* The stack pointer's number in DWARF. */
extern const unsigned stack_pointer_register;

bool copy_thread(uint32_t pid, uint32_t tid, struct thread_copy *copy, struct error *error);
