/*
 * Follows a task's command through prefixes, `sh -c` and scripts, without running anything. It understands quotes,
 * variables and simple commands. Whatever else a shell would compute gets one of the marks of command.h.
 */
#pragma once

#include "core/frameworks/command.h"
#include "core/util/os/environment.h"

struct shell_variable {
    const char *name, *value;
    size_t change; /* the number of its last assignment */
    bool is_exported, is_array;
    bool stays_unknown; /* a function or a loop assigns to it */
};

struct shell {
    struct arena *arena;
    const struct environment *job;
    const struct task_context *task;
    const char *prologs; /* the text of the task prologs, which run later and can set variables */

    struct shell_variable *variables;
    size_t variable_count;
    struct strings arguments; /* $0, $1 and so on; empty where they are unknown */
    const char *folder;       /* after `cd`: ends with a slash */
    const char *host_name;
    size_t child_start;    /* the variables up to this change are those of a parent shell */
    bool has_doubts;       /* something may have set any variable */
    bool has_run_programs; /* which may have changed files, or freed a port */
    bool has_entered_container;
    bool may_have_tunnel;   /* so that a wrong address works */
    bool has_unread_source; /* which may have ended the script */
    bool may_have_exited;
    bool is_done;
    struct strings written; /* the names of the files that output is redirected to */
    const char *python;     /* the source of the last Python program */
    size_t changes, files_read, bytes_expanded, depth;

    struct rendezvous rendezvous;
    struct apptainer *apptainer; /* optional: describes the last container that is started */
};

/* Where a command stands. */
struct shell_place {
    const char *source;
    bool is_conditional;
    bool may_have_others; /* after `&&` or before `&`, so that a later command may run beside it or in its place */
    bool is_doubtful;     /* its script may change before it runs */
};

/* The rendezvous of the first framework that the command starts. */
struct rendezvous find_rendezvous(struct arena *arena, const struct environment *job, const struct task_context *task,
                                  struct strings command);

/* variables.c. The first two give NULL where the variable is not set. */
const char *shell_variable(const struct shell *shell, const char *name);
const char *shell_exported(const struct shell *shell, const char *name);
struct shell_variable *shell_assign(struct shell *shell, const char *name, const char *value);
bool shell_is_array(const struct shell *shell, const char *name);
void shell_add_doubts(struct shell *shell);
void shell_set_task_variables(struct shell *shell);

/* The length of the variable's name at the start of a text. */
size_t shell_name_length(const char *text);
bool shell_is_assignment(const char *word);

/* words.c. Reads one word, and adds the fields that it expands to. */
void shell_read_word(struct shell *shell, const char **at, struct strings *fields);

/* script.c */
void shell_run_script(struct shell *shell, const char *text, struct shell_place place);

/* command.c */
void shell_run_command(struct shell *shell, struct strings words, struct shell_place place);
const char *shell_read_file(struct shell *shell, const char *path);
struct shell_place shell_place_in_file(const struct shell *shell, struct shell_place place, const char *path);
