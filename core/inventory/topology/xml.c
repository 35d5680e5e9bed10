#include "core/inventory/topology/sources.h"

#include "core/util/os/shared_library.h"

#include <expat.h>
#include <string.h>

/* New releases of expat deprecate XML_GetCurrentLineNumber, and old ones lack its successor. */
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

/* clang-format off */
#define EXPAT(X) \
    X(XML_ErrorString) X(XML_GetCurrentLineNumber) X(XML_GetErrorCode) X(XML_Parse) X(XML_ParserCreate) \
    X(XML_ParserFree) X(XML_SetElementHandler) X(XML_SetStartDoctypeDeclHandler) X(XML_SetUserData) \
    X(XML_StopParser)
/* clang-format on */

LAZY_LIBRARY(load_expat, expat, "libexpat.so.1", EXPAT)

struct builder {
    struct arena *arena;
    XML_Parser parser;
    struct element *root, *open, **link;
    size_t depth, count;
    const char *reason;
};

static void reject(struct builder *builder, const char *reason)
{
    builder->reason = reason;
    expat.XML_StopParser(builder->parser, XML_FALSE);
}

static void open_element(void *context, const char *name, const char **attributes)
{
    struct builder *builder = context;
    struct arena *arena = builder->arena;
    struct element *element = ARENA_NEW(arena, struct element, 1);
    size_t count = 0;

    if (++builder->depth > MAX_XML_DEPTH)
        reject(builder, arena_format(arena, "it is nested deeper than the limit of %d levels", MAX_XML_DEPTH));
    if (++builder->count > MAX_XML_ELEMENTS)
        reject(builder, arena_format(arena, "it has more than the limit of %d elements", MAX_XML_ELEMENTS));
    while (attributes[count])
        count++;
    *element = (struct element){arena_copy(arena, name), ARENA_NEW(arena, const char *, count + 1), builder->open};
    for (size_t i = 0; i < count; i++)
        element->attributes[i] = arena_copy(arena, attributes[i]);
    *builder->link = element;
    builder->link = &element->children;
    builder->open = element;
}

static void close_element(void *context, const char *name)
{
    struct builder *builder = context;

    (void)name;
    builder->depth--;
    builder->link = &builder->open->next;
    builder->open = builder->open->parent;
}

/* No topology needs a DTD of its own, and its entities could make a small file huge. */
static void open_doctype(void *context, const char *name, const char *system_id, const char *public_id, int has_subset)
{
    (void)name, (void)system_id, (void)public_id;
    if (has_subset)
        reject(context, "it defines XML entities, which are not supported");
}

/* NCCL allows "--" within a comment, and AMD's files start with such a one. XML does not, so comments are blanked. */
static const char *without_comments(struct arena *arena, const char *bytes, size_t size)
{
    char *copy = memcpy(arena_alloc(arena, size + 1, 1), bytes, size);

    for (char *at = copy, *end = NULL; (at = strstr(at, "<!--")) && (end = strstr(at, "-->"));)
        for (; at < end + strlen("-->"); at++)
            *at = *at == '\n' ? '\n' : ' ';
    return copy;
}

const struct element *xml_parse(struct arena *arena, const char *bytes, size_t size, struct error *error)
{
    if (!load_expat(error))
        return NULL;
    struct builder builder = {.arena = arena, .parser = must_have(expat.XML_ParserCreate(NULL)), .link = &builder.root};

    expat.XML_SetUserData(builder.parser, &builder);
    expat.XML_SetElementHandler(builder.parser, open_element, close_element);
    expat.XML_SetStartDoctypeDeclHandler(builder.parser, open_doctype);
    const bool parsed =
        expat.XML_Parse(builder.parser, without_comments(arena, bytes, size), (int)size, XML_TRUE) == XML_STATUS_OK;
    const enum XML_Error code = expat.XML_GetErrorCode(builder.parser);
    const unsigned long line = expat.XML_GetCurrentLineNumber(builder.parser);

    if (builder.reason)
        error_set(error, "%s", builder.reason);
    else if (!parsed && (code == XML_ERROR_NO_ELEMENTS || code == XML_ERROR_UNCLOSED_TOKEN))
        error_set(error, "it is truncated at line %lu", line);
    else if (!parsed && !builder.root)
        error_set(error, "it is not hwloc XML, NCCL topology XML or a comm-tune snapshot");
    else if (!parsed)
        error_set(error, "line %lu: %s", line, expat.XML_ErrorString(code));
    expat.XML_ParserFree(builder.parser);
    return parsed ? builder.root : NULL;
}

const char *xml_attribute(const struct element *element, const char *name)
{
    for (const char **pair = element ? element->attributes : NULL; pair && *pair; pair += 2)
        if (streq(pair[0], name))
            return pair[1];
    return "";
}

const struct element *xml_child(const struct element *element, const char *name)
{
    const struct element *child = element ? element->children : NULL;

    while (child && !streq(child->name, name))
        child = child->next;
    return child;
}
