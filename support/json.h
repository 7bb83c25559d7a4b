/* json.h - read and write JSON through cJSON, in a context's memory. */
#ifndef AMPC_SUPPORT_JSON_H
#define AMPC_SUPPORT_JSON_H

#include <cjson/cJSON.h>

#include "support/context.h"

/* A new document, {"version": 1}, which is freed with the context. */
cJSON *json_document(Context *context);

/* Appends an empty object to an array. */
cJSON *json_add_row(cJSON *array);

void json_add_integer(cJSON *object, const char *key, int64_t value);

/* Adds a string to an object, or null if `text` is NULL. The text goes through printable(), because JSON must be UTF-8
 * and a model's names need not be. */
void json_add_text(Context *context, cJSON *object, const char *key, const char *text);

/* The document as indented text that ends in a newline. A zero follows the bytes. */
Bytes json_print(Context *context, const cJSON *document);

/* Parses the JSON object at the start of the text. If there is none, returns NULL and gives no diagnostic. */
const cJSON *json_read(Context *context, Bytes text);

/* The item's value, if it is a whole number, not negative, that a double holds exactly. For anything else, NULL
 * included, the result is negative. */
int64_t json_natural(const cJSON *item);

/* A JSON string, with its quotes. */
const char *json_quote(Context *context, const char *text);

const cJSON *json_member(const cJSON *object, const char *name); /* NULL if it has none */

/* An array's items, which cJSON itself reaches only by walking from the first. */
typedef struct {
    const cJSON **items;
    int count;
} JsonList;

JsonList json_list(Context *context, const cJSON *array);
const cJSON *json_item(const JsonList *list, int64_t index); /* NULL if there is no list, or no such item */

#endif
