/* metadata.c - read the string that `mod.script(show_meta=True)` prints before the module.
 * It is JSON with Python's escapes. Its array "nodes" has objects of a "type" and some "data", which refer to one
 * another by position. The root maps each KEY to an array. The tensors are base64 strings, here called blobs, which are
 * cut out before cJSON can copy them and are decoded straight from the file. */
#include "frontend/relax/metadata.h"

#include "ir/tvm_tensor.h"
#include "support/base64.h"
#include "support/json.h"
#include "support/name_table.h"

static const char blob_start[] = "P6G0lvBAXt"; /* a tensor's magic number, in base64 */

typedef struct {
    Bytes escaped;
    const Tensor *tensor;
} Blob;

struct RelaxMetadata {
    JsonList nodes;
    NameTable lists; /* for each KEY, a JsonList of positions in `nodes` */
    Blob *blobs;
    int blob_count;
};

/* The JSON without Python's escapes, and with each blob's number in place of the blob and its quotes. */
static Bytes cut_blobs(Context *context, Bytes escaped, RelaxMetadata *metadata) {
    Text json = {.context = context};
    text_append(&json, "", 0);
    for (size_t at = 0; at < escaped.size; at++) {
        bool is_escape = escaped.data[at] == '\\';
        uint8_t c = escaped.data[at += is_escape];
        Bytes rest = {escaped.data + at + 1, escaped.size - at - 1};
        const uint8_t *end = c == '"' && bytes_start_with(rest, blob_start) ? memchr(rest.data, '"', rest.size) : NULL;
        if (end) {
            text_format(&json, "%d", metadata->blob_count);
            APPEND(context, metadata->blobs, metadata->blob_count, (Blob){{rest.data, (size_t)(end - rest.data)}});
            at = (size_t)(end - escaped.data);
        } else {
            text_append(&json, is_escape && c == 'n' ? (const uint8_t *)"\n" : &c, 1);
        }
    }
    return text_bytes(&json);
}

static const cJSON *node_at(const RelaxMetadata *metadata, const cJSON *position) {
    return json_item(&metadata->nodes, json_natural(position));
}

/* NULL unless the node is of that type. */
static const cJSON *data_of(const cJSON *node, const char *type) {
    const char *own = cJSON_GetStringValue(json_member(node, "type"));
    return own && strcmp(own, type) == 0 ? json_member(node, "data") : NULL;
}

static bool index_lists(Context *context, RelaxMetadata *metadata, const cJSON *map) {
    JsonList pairs = json_list(context, map);
    JsonList *lists = NEW_ARRAY(context, JsonList, metadata->nodes.count); /* by position, as keys may share an array */
    for (int i = 0; i + 1 < pairs.count; i += 2) {
        const char *key = cJSON_GetStringValue(data_of(node_at(metadata, pairs.items[i]), "ffi.String"));
        const cJSON *array = data_of(node_at(metadata, pairs.items[i + 1]), "ffi.Array");
        if (!key || !array) return false;
        JsonList *list = &lists[json_natural(pairs.items[i + 1])];
        if (!list->count) *list = json_list(context, array);
        name_table_enter(&metadata->lists, key, strlen(key))->value = list;
    }
    return map;
}

RelaxMetadata *relax_read_metadata(Context *context, const Script *script) {
    RelaxMetadata *metadata = NEW(context, RelaxMetadata);
    const cJSON *tree = json_read(context, cut_blobs(context, script->metadata, metadata));
    metadata->nodes = json_list(context, json_member(tree, "nodes"));
    metadata->lists.context = context;
    if (index_lists(context, metadata, data_of(node_at(metadata, json_member(tree, "root_index")), "ffi.Map")))
        return metadata;
    diagnose_error(context, script->metadata_span, "%s",
                   json_member(tree, "b64ndarrays")
                       ? "this metadata has the form of an early Relax; print the module with TVM 0.25 or later"
                       : "the metadata is damaged: it is not JSON whose root is a map of arrays");
    return NULL;
}

/* JSON puts a backslash before each slash, and Python doubles it. Returns NULL, or what is wrong with the blob. */
static const char *decode_blob(Context *context, Blob *blob) {
    Context *scratch = context_child(context);
    uint8_t *digits = arena_allocate(scratch, blob->escaped.size, 1);
    size_t count = 0;
    for (size_t i = 0; i < blob->escaped.size; i++) {
        digits[count] = blob->escaped.data[i];
        count += digits[count] != '\\';
    }
    Bytes record;
    bool is_base64 = base64_decode(context, (Bytes){digits, count}, &record);
    context_destroy(scratch);
    return is_base64 ? tvm_tensor_wrap(context, record, &blob->tensor) : "is not valid base64";
}

/* A constant holds its tensor under "value", or before TVM 0.27 under "data". A function's weights are bare tensors. */
static Blob *blob_of(const RelaxMetadata *metadata, const cJSON *node) {
    const cJSON *fields = json_member(node, "data");
    if (cJSON_IsObject(fields))
        node = node_at(metadata, json_member(fields, json_member(fields, "value") ? "value" : "data"));
    int64_t number = json_natural(data_of(node, "ffi.Tensor"));
    return number >= 0 && number < metadata->blob_count ? &metadata->blobs[number] : NULL;
}

const Tensor *relax_metadata_tensor(Context *context, RelaxMetadata *metadata, const char *key, int64_t index,
                                    Span at) {
    const NameEntry *list = name_table_find(&metadata->lists, key, strlen(key));
    const cJSON *node = node_at(metadata, json_item(list ? list->value : NULL, index));
    Blob *blob = blob_of(metadata, node);
    const char *problem = !node          ? "is not in the metadata"
                          : !blob        ? "is not a tensor"
                          : blob->tensor ? NULL
                                         : decode_blob(context, blob);
    if (problem) diagnose_error(context, at, "metadata[\"%s\"][%lld] %s", key, (long long)index, problem);
    return problem ? NULL : blob->tensor;
}
