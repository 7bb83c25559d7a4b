/* json.h - read and write JSON through cJSON, in a context's memory. */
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

/* The object that the text starts with; NULL, with no diagnostic, if there is none. */
const cJSON *json_read(Context *context, Bytes text);

/* The value of a whole number that a double holds exactly; negative for anything else, NULL included. */
int64_t json_natural(const cJSON *item);

/* A JSON string, with its quotes. */
const char *json_quote(Context *context, const char *text);

#endif
