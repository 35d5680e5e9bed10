/* Stack traces of the ranks. They are read in a child process, which can crash or get stuck without harm. */
#pragma once

#include "core/diagnose/samples.h"

struct stack_request {
    uint32_t traces;  /* of each rank */
    uint32_t span_ms; /* over which they are spread */
    bool with_python;
};

/* Fills in each rank's stack. It blocks for the span, and for a few seconds more at most. */
void read_stacks(struct arena *arena, struct stack_request request, struct node_sample *node);

/* `comm-tune stacks TRACES SPAN-MS PID...`, which is that child. It prints one line of JSON for each process. */
int stacks_main(char **arguments);

/* python.c. The main thread's frames, or NULL where the process is not Python or py-spy is not installed. */
const char *read_python_frames(struct arena *arena, uint32_t pid);
const char *parse_py_spy(struct arena *arena, const char *json, uint32_t pid);
