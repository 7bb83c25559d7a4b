/* template.h - fill in the templates that are built into the library. */
#ifndef AMPC_DRIVER_TEMPLATE_H
#define AMPC_DRIVER_TEMPLATE_H

#include "support/context.h"

typedef struct {
    const char *key, *value;
} Substitution;

/* Replaces {{key}} by its value. The lines from {{#key}} to {{/key}} are left out if the value is NULL. Values are
 * not searched for keys. */
Bytes template_fill(Context *context, const char *template, const Substitution *substitutions, int count);

#endif
