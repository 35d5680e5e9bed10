/* `ray start` runs once on each node, usually in a step of its own. The workers connect to the head. */
#include "core/frameworks/framework.h"

static void read_ray(const struct parsed_command *command, struct rendezvous *rendezvous)
{
    const struct parsed_options options = parse_options(command, "--head --block --disable-usage-stats -v", false);
    const struct parameter address = find_option(&options, "--address");

    if (command->arguments.count == 0 ||
        !list_has("start symmetric-run", " ", without_marks(command->arena, command->arguments.items[0])))
        return;
    /* vLLM's workers inherit Ray's variables. */
    rendezvous->own_address =
        first_given(find_variable(command, "VLLM_HOST_IP"), find_option(&options, "--node-ip-address"));
    if (find_option(&options, "--head").value) {
        rendezvous->server = SERVER_RANK_ZERO;
        rendezvous->spans_steps = true;
        rendezvous->rank = (struct parameter){"--head", "0"};
        rendezvous->is_doubtful = true; /* an external Redis server may hold the port */
        set_address(rendezvous, command->arena, (struct parameter){0},
                    or_default(find_option(&options, "--port"), "--port", "6379"));
    } else if (address.value && !streq(address.value, "auto")) {
        rendezvous->server = SERVER_AT_ADDRESS;
        set_endpoint(rendezvous, command->arena, address, 0);
    }
}

const struct framework framework_ray = {.name = "Ray", .programs = "ray ray.scripts.scripts", .read = read_ray};
