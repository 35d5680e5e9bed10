/* One command of a task, as far as it is known before the task runs, and the parts that descriptors read it with. */
#pragma once

#include "core/model/node/rendezvous.h"
#include "core/runtime/arena.h"
#include "core/util/string.h"

/* Words and variables hold these marks in their text, so that the marks survive joining and splitting. */
#define MARK_UNKNOWN "\1"  /* stands for text that is computed later */
#define MARK_DOUBTFUL "\2" /* from a variable that may still change */
#define MARK_BY_TASK "\3"  /* differs between the tasks of a node */
#define MARKS MARK_UNKNOWN MARK_DOUBTFUL MARK_BY_TASK

/* The step, as this node's first task sees it. */
struct task_context {
    const char *node, *first_node;
    uint32_t node_index, nodes, rank, tasks, job_id;
    bool torch, jax; /* the options */
    bool in_container;
    bool has_accelerator;
};

struct parsed_command {
    struct arena *arena;
    const struct task_context *task;
    const char *program;      /* without its folder; for Python, the script or the module */
    struct strings arguments; /* those after `program` */
    const char *source;       /* where the command is written: the command line, or a script */
    const char *python;       /* the program's Python source, or "" */
    bool files_may_change;    /* an earlier command may write them, or a container may have others */

    /* Each gives NULL where there is no such variable or text file. */
    const char *(*variable)(void *context, const char *name);
    const char *(*read_file)(void *context, const char *path);
    void *context;
};

struct parsed_options {
    const struct parsed_command *command;
    struct parameter *items;
    size_t count;
    bool is_incomplete; /* an unknown word could hold more options */
    bool is_doubtful;   /* so could a variable that may still change */
    bool has_operand;
};

const char *without_marks(struct arena *arena, const char *text);

/* `flags` take no value, and have blanks between. With `ends_at_script`, the first operand ends the options. */
struct parsed_options parse_options(const struct parsed_command *command, const char *flags, bool ends_at_script);

/* These give a parameter without a name where the job does not set it. Options match in any spelling of argparse's. */
struct parameter find_option(const struct parsed_options *options, const char *name);
struct parameter find_variable(const struct parsed_command *command, const char *name);
struct parameter first_given(struct parameter parameter, struct parameter fallback);

/* For a parameter that the job does not set. */
struct parameter or_default(struct parameter parameter, const char *name, const char *value);
struct parameter or_settable(struct parameter parameter, const char *variable, const char *value);

const char *number_text(const struct parsed_command *command, uint32_t number);

void set_address(struct rendezvous *rendezvous, struct arena *arena, struct parameter host, struct parameter port);
void set_endpoint(struct rendezvous *rendezvous, struct arena *arena, struct parameter endpoint, uint16_t default_port);
void set_size(struct rendezvous *rendezvous, struct parameter size); /* "N" or "MIN:MAX" */

/* For a program whose ranks are the step's tasks. */
void set_task_ranks(struct rendezvous *rendezvous, const struct parsed_command *command);
