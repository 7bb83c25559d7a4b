/* json.h - write JSON through cJSON, in a context's memory. */
#ifndef AMPC_SUPPORT_JSON_H
#define AMPC_SUPPORT_JSON_H

#include <cjson/cJSON.h>

#include "support/context.h"

/* {"version": 1}, deleted with the context. */
cJSON *json_document(Context *context);

/* Appends an empty object to an array. */
cJSON *json_add_row(cJSON *array);

void json_add_integer(cJSON *object, const char *key, int64_t value);

/* Adds printable(text), since JSON must be UTF-8 and a model's names need not be; null for NULL. */
void json_add_text(Context *context, cJSON *object, const char *key, const char *text);

/* Indented, with a final newline and a zero after it. */
Bytes json_print(Context *context, const cJSON *document);

#endif
