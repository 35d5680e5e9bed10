#include "core/frameworks/framework.h"

#include <string.h>

/* The first that matches wins, so a framework comes before those that it is built on. */
static const struct framework *const all_frameworks[] = {
    &framework_torchrun,  &framework_accelerate, &framework_deepspeed, &framework_ray,     &framework_submitit,
    &framework_lightning, &framework_jax,        &framework_vllm,      &framework_pytorch,
};

const struct framework *framework_by_program(const char *program)
{
    char name[64];

    for (size_t i = 0; i < COUNT_OF(all_frameworks); i++)
        for (const char *list = all_frameworks[i]->programs; list && list_next(&list, " ", name, sizeof name);)
            if (name[strlen(name) - 1] == '.' ? starts_with(program, name) && !streq(strrchr(program, '.'), ".py")
                                              : streq(program, name))
                return all_frameworks[i];
    return NULL;
}

const struct framework *find_framework(const struct parsed_command *command)
{
    const struct framework *found = framework_by_program(command->program);

    for (size_t i = 0; !found && i < COUNT_OF(all_frameworks); i++)
        /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): the table holds no NULL */
        if (all_frameworks[i]->is_used_by && all_frameworks[i]->is_used_by(command))
            found = all_frameworks[i];
    return found;
}
