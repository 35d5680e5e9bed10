/* A small XML tree: elements and attributes, with no text. */
#pragma once

#include "core/runtime/arena.h"

enum { MAX_XML_DEPTH = 64, MAX_XML_ELEMENTS = 200000 };

struct element {
    const char *name;
    const char **attributes; /* name, value, name, value, NULL */
    struct element *parent, *children, *next;
};

const struct element *xml_parse(struct arena *arena, const char *bytes, size_t size, struct error *error);

/* "" where the element has no such attribute. */
const char *xml_attribute(const struct element *element, const char *name);
/* The first child of that name, or NULL. `element` may be NULL. */
const struct element *xml_child(const struct element *element, const char *name);
