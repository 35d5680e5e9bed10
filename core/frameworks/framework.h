/* A framework is a program or Python package whose processes find each other through a rendezvous address. */
#pragma once

#include "core/frameworks/command.h"
#include "core/frameworks/python.h"

struct framework {
    const char *name;
    /* Its commands and Python modules, with blanks between. One that ends with a dot covers a whole package. */
    const char *programs;
    /* Optional: recognises it by the Python source, the variables or comm-tune's options. */
    bool (*is_used_by)(const struct parsed_command *command);
    /* Fills in what the command shows. What stays zero is not checked. */
    void (*read)(const struct parsed_command *command, struct rendezvous *rendezvous);
};

extern const struct framework framework_accelerate, framework_deepspeed, framework_jax, framework_lightning,
    framework_pytorch, framework_ray, framework_submitit, framework_torchrun, framework_vllm;

/* NULL where no framework has a command or module of that name. */
const struct framework *framework_by_program(const char *program);
const struct framework *find_framework(const struct parsed_command *command);
