/* MPICH's ch3 device. */
#include "core/decide/libraries/library.h"

static void select_interfaces(struct arena *arena, const struct survey *survey, const struct setting *setting,
                              struct selection *selection)
{
    if (setting)
        select_exact(arena, survey, setting->value, selection);
    else
        select_by_host_name(survey, selection);
}

const struct library library_mpich = {
    .name = "MPICH",
    .variable = "MPIR_CVAR_NEMESIS_TCP_NETWORK_IFACE",
    .rival = "MPIR_CVAR_CH3_INTERFACE_HOSTNAME",
    .most_names = 1,
    .prefers_ipv4 = true,
    .select = select_interfaces,
};
