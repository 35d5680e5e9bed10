/*
 * Passes an XML file to hwloc's importer. hwloc's built-in parser accepts only the syntax that hwloc writes (no
 * comments, no single quotes), so the parsed file is written out again in that syntax.
 */
#include "core/inventory/topology/sources.h"

#include "core/util/clock.h"
#include "core/util/os/process.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { NEWEST_VERSION = 3, IMPORT_TIMEOUT_MS = 10000 };

/* No value that comm-tune uses needs escapes, so one that does is cut short. */
static void write_attribute(struct text *xml, const char *name, const char *value)
{
    text_add(xml, " %s=\"%.*s\"", name, (int)strcspn(value, "\"<>&\n"), value);
}

/* hwloc requires these sets, and hand-written files lack them. It recomputes all but those of the NUMA nodes. */
static void write_missing_sets(struct text *xml, const struct element *object)
{
    const char *nodeset = "0xf...f";
    uint64_t node = 0;

    if (streq(xml_attribute(object, "type"), "NUMANode")) {
        parse_number(xml_attribute(object, "os_index"), BITSET_SIZE - 1, &node);
        for (nodeset = arena_format(xml->arena, "0x%x", 1U << node % 32); node >= 32; node -= 32)
            nodeset = arena_format(xml->arena, "%s,0x0", nodeset);
    }
    if (!*xml_attribute(object, "complete_cpuset"))
        write_attribute(xml, "complete_cpuset", xml_attribute(object, "cpuset"));
    if (!*xml_attribute(object, "nodeset"))
        write_attribute(xml, "nodeset", nodeset);
    if (!*xml_attribute(object, "complete_nodeset"))
        write_attribute(xml, "complete_nodeset", nodeset);
}

/* hwloc silently ignores a bad CPU mask or PCI address, so both are checked here. */
static bool write_element(struct text *xml, const struct element *element, struct error *error)
{
    const char *cpuset = xml_attribute(element, "cpuset"), *address = xml_attribute(element, "pci_busid");
    struct device scratch;

    if (*cpuset && !bitset_parse_mask(cpuset, &scratch.cpus))
        return FAIL(error, "'%.40s' is not a mask of at most %d CPUs", cpuset, MAX_CPUS);
    if (*address && !set_pci_address(&scratch, address))
        return FAIL(error, "'%.40s' is not a PCI address", address);
    text_add(xml, "<%s", element->name);
    if (streq(element->name, "object"))
        write_attribute(xml, "type", xml_attribute(element, "type")); /* hwloc needs it first */
    for (const char **pair = element->attributes; *pair; pair += 2)
        if (streq(pair[0], "pci_type")) /* ignored unless it has subsystem ids and a revision */
            write_attribute(xml, pair[0], arena_format(xml->arena, "%s [0000:0000] 00", pair[1]));
        else if (*address && streq(pair[0], "pci_busid")) /* hwloc drops an object whose domain exceeds 16 bits */
            write_attribute(xml, pair[0], scratch.pci + strlen(scratch.pci) - strlen("0000:00:00.0"));
        else if (!streq(pair[0], "type") && !streq(pair[0], "bridge_pci"))
            write_attribute(xml, pair[0], pair[1]);
    if (*cpuset)
        write_missing_sets(xml, element);
    text_append(xml, ">");
    if (*address)
        text_add(xml, "<info name=\"" FULL_ADDRESS_INFO "\" value=\"%s\"/>", scratch.pci);
    for (const struct element *child = element->children; child; child = child->next)
        if ((streq(child->name, "object") || streq(child->name, "info")) && !write_element(xml, child, error))
            return false;
    text_add(xml, "</%s>", element->name);
    return true;
}

/* The importer can crash on a damaged file. */
static bool import_in_child(const char *xml, struct machine *machine, struct error *error)
{
    struct {
        struct machine machine;
        struct error error;
        bool read;
    } *result = mmap(NULL, sizeof *result, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    int status = 0;

    if (result == MAP_FAILED)
        return FAIL_CALL(error, "mmap");
    error_set(&result->error, "hwloc's importer crashed on it");
    const pid_t pid = fork();
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        prctl(PR_SET_DUMPABLE, 0);
        close(STDERR_FILENO);
        result->read = read_with_hwloc(xml, true, &result->machine, &result->error);
        _exit(0);
    }
    if (pid < 0)
        error_set_call(&result->error, "fork");
    else if (!process_reap(pid, now_ms() + IMPORT_TIMEOUT_MS, &status))
        error_set(&result->error, "hwloc's importer did not finish in %d s", IMPORT_TIMEOUT_MS / 1000);
    else if (WIFSIGNALED(status))
        error_set(&result->error, "hwloc's importer crashed on it (%s)", strsignal(WTERMSIG(status)));
    const bool read = result->read || FAIL(error, "%s", result->error.text);
    if (read)
        *machine = result->machine;
    munmap(result, sizeof *result);
    return read;
}

/* Version 3 is passed as 2.0, since hwloc 2 refuses it and the objects that comm-tune reads are the same. */
bool import_hwloc_xml(struct arena *arena, const struct element *root, struct machine *machine, struct error *error)
{
    const long version = strtol(xml_attribute(root, "version"), NULL, 10);
    const struct element *top = xml_child(root, "object");
    struct text xml = text_new(arena);

    if (version > NEWEST_VERSION)
        return FAIL(error, "it is hwloc XML of version %ld, and this release reads up to version %d", version,
                    NEWEST_VERSION);
    if (!top)
        return FAIL(error, "it describes no CPU");
    text_append(&xml, version < 2 ? "<topology>" : "<topology version=\"2.0\">");
    if (!write_element(&xml, top, error))
        return false;
    if (!strstr(xml.string, "\"NUMANode\"")) {
        xml.length -= strlen("</object>"); /* hwloc needs one NUMA node */
        text_append(&xml, "<object type=\"NUMANode\" os_index=\"0\" cpuset=\"0xf...f\" complete_cpuset=\"0xf...f\" "
                          "nodeset=\"0x1\" complete_nodeset=\"0x1\"/></object>");
    }
    text_append(&xml, "</topology>");
    return load_hwloc(error) && import_in_child(xml.string, machine, error);
}
