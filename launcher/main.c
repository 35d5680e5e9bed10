/* The comm-tune command. */
#include "core/base/message.h"
#include "core/base/string.h"
#include "core/exchange/helper.h"

#include <stdio.h>

int main(int argc, char **argv)
{
    const char *command = argc > 1 ? argv[1] : "";

    if (streq(command, "coordinator"))
        return coordinator_main();
    if (streq(command, "agent"))
        return agent_main();
    if (streq(command, "--version"))
        return puts("comm-tune " COMM_TUNE_VERSION) < 0;
    say("error", "this is the helper of the Slurm plugin; use it as srun --comm-tune");
    return 2;
}
