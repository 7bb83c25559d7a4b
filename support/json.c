/* json.c - read and write JSON through the library cJSON.
 * cJSON has one allocator for the whole process, so it cannot use a context's arena. Each tree is instead freed when
 * its context is destroyed. */
#include "support/json.h"

#include "support/text.h"

enum { FORMAT_VERSION = 1 };

static void delete_document(void *document) {
    cJSON_Delete(document);
}

cJSON *json_document(Context *context) {
    cJSON *document = cJSON_CreateObject();
    if (!document) context_out_of_memory(context);
    context_defer(context, delete_document, document);
    json_add_integer(document, "version", FORMAT_VERSION);
    return document;
}

cJSON *json_add_row(cJSON *array) {
    cJSON *row = array ? cJSON_CreateObject() : NULL;
    cJSON_AddItemToArray(array, row);
    return row;
}

void json_add_integer(cJSON *object, const char *key, int64_t value) {
    cJSON_AddNumberToObject(object, key, (double)value);
}

void json_add_text(Context *context, cJSON *object, const char *key, const char *text) {
    if (!(text ? cJSON_AddStringToObject(object, key, printable(context, text)) : cJSON_AddNullToObject(object, key)))
        context_out_of_memory(context);
}

Bytes json_print(Context *context, const cJSON *document) {
    char *printed = cJSON_Print(document);
    if (!printed) context_out_of_memory(context);
    context_defer(context, cJSON_free, printed);
    Text text = {.context = context};
    text_format(&text, "%s\n", printed);
    return text_bytes(&text);
}

const cJSON *json_read(Context *context, Bytes text) {
    cJSON *tree = cJSON_ParseWithLength((const char *)text.data, text.size);
    if (tree) context_defer(context, delete_document, tree);
    return cJSON_IsObject(tree) ? tree : NULL;
}

int64_t json_natural(const cJSON *item) {
    if (!cJSON_IsNumber(item) || item->valuedouble < 0 || item->valuedouble > 0x1p53) return -1;
    int64_t value = (int64_t)item->valuedouble;
    return (double)value == item->valuedouble ? value : -1;
}

const char *json_quote(Context *context, const char *text) {
    char *quoted = cJSON_PrintUnformatted(&(cJSON){.type = cJSON_String, .valuestring = (char *)text});
    if (!quoted) context_out_of_memory(context);
    context_defer(context, cJSON_free, quoted);
    return quoted;
}

const cJSON *json_member(const cJSON *object, const char *name) {
    return cJSON_GetObjectItemCaseSensitive(object, name);
}

JsonList json_list(Context *context, const cJSON *array) {
    JsonList list = {0};
    for (const cJSON *item = array ? array->child : NULL; item; item = item->next)
        APPEND(context, list.items, list.count, item);
    return list;
}

const cJSON *json_item(const JsonList *list, int64_t index) {
    return list && index >= 0 && index < list->count ? list->items[index] : NULL;
}
