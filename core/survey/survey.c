/* Questions that later stages ask of a survey. */
#include "core/survey/survey.h"

#include "core/base/string.h"

const struct setting *survey_setting(const struct survey *survey, const char *name)
{
    for (size_t i = 0; i < survey->setting_count; i++) {
        const struct setting *setting = &survey->settings[i];

        if (streq(setting->name, name) && (setting->file || !is_empty(setting->value)))
            return is_empty(setting->value) ? NULL : setting;
    }
    return NULL;
}

const char *survey_value(const struct survey *survey, const char *name)
{
    const struct setting *setting = survey_setting(survey, name);

    return setting ? setting->value : NULL;
}

static const struct setting *find_setting(const struct survey *survey, const char *name, bool in_file)
{
    for (size_t i = 0; i < survey->setting_count; i++)
        if ((survey->settings[i].file != NULL) == in_file && streq(survey->settings[i].name, name))
            return &survey->settings[i];
    return NULL;
}

const struct setting *survey_variable(const struct survey *survey, const char *name)
{
    return find_setting(survey, name, false);
}

const struct setting *survey_file_line(const struct survey *survey, const char *name)
{
    return find_setting(survey, name, true);
}

static uint64_t port_setting(const struct survey *survey, const char *name, uint64_t fallback)
{
    uint64_t number = 0;

    return parse_number(survey_value(survey, name), UINT16_MAX, &number) && number > 0 ? number : fallback;
}

struct port_range survey_job_ports(const struct survey *survey, bool open_mpi_alone)
{
    enum { FIRST_USER_PORT = 1024, MOST_TASKS_A_NODE = 512 };
    const uint64_t mpi_low = port_setting(survey, "OMPI_MCA_btl_tcp_port_min_v4", 0);
    const uint64_t mpi_count = port_setting(survey, "OMPI_MCA_btl_tcp_port_range_v4", 0);
    const uint64_t fabric_low = port_setting(survey, "FI_TCP_PORT_LOW_RANGE", 0);
    const uint64_t fabric_high = port_setting(survey, "FI_TCP_PORT_HIGH_RANGE", 0);
    struct port_range range = {0};

    if (mpi_low || mpi_count) {
        enum { PORTS_WITHOUT_A_COUNT = 16 }; /* only the ports that the job will reach are known to be open */
        const uint64_t low = mpi_low ? mpi_low : FIRST_USER_PORT;
        const uint64_t high = low + (mpi_count ? mpi_count : PORTS_WITHOUT_A_COUNT) - 1;

        return (struct port_range){(uint16_t)low, (uint16_t)SMALLER(high, UINT16_MAX)};
    }
    if (!port_range_parse(survey_value(survey, "UCX_TCP_PORT_RANGE"), &range) && fabric_low &&
        fabric_high >= fabric_low)
        range = (struct port_range){(uint16_t)fabric_low, (uint16_t)fabric_high};
    if (range.high == 0 && open_mpi_alone)
        range = (struct port_range){FIRST_USER_PORT, FIRST_USER_PORT + MOST_TASKS_A_NODE};
    return range;
}

size_t survey_find_interface(const struct survey *survey, const char *name)
{
    for (size_t i = 0; i < survey->interface_count; i++)
        if (streq(survey->interfaces[i].name, name))
            return i;
    return NONE;
}

size_t survey_find_endpoint(const struct survey *survey, const struct address *address)
{
    for (size_t i = 0; i < survey->endpoint_count; i++)
        if (address_equal(&survey->endpoints[i].address, address))
            return i;
    return NONE;
}

const struct interface *endpoint_interface(const struct survey *survey, size_t endpoint)
{
    return &survey->interfaces[survey->endpoints[endpoint].interface];
}
