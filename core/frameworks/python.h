/* What a Python program's source shows, without running it. */
#pragma once

#include "core/model/node/program.h"

/* By its first line, such as #!/usr/bin/env python3. */
bool is_python_script(const char *text);

/* Whether the program reaches a line with this text: never in a comment, and possibly in a branch or a function. */
enum use python_use(const char *source, const char *text);

/* Whether it has any of these texts outside its comments. They have blanks between. */
bool python_has(const char *source, const char *texts);
bool python_imports(const char *source, const char *package);

/* Whether it could assign to the environment variable, and does not only read it. */
bool python_may_set(const char *source, const char *variable);
