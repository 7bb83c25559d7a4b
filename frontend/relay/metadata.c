/* metadata.c - look up meta[KEY][N] in the #[metadata] section.
 * The section is JSON. Its objects are listed in the array "nodes" and refer to one another by their positions there.
 * Its tensors are base64 strings, here called blobs, in the array "b64ndarrays". The blobs are nearly all of a model's
 * file, so they are cut out of the text before cJSON can copy them, and are decoded straight from the file. */
#include "frontend/relay/metadata.h"

#include "frontend/relay/lexer.h"
#include "ir/tvm_tensor.h"
#include "support/base64.h"
#include "support/json.h"
#include "support/name_table.h"

#include <errno.h>
#include <stdlib.h>

typedef struct {
    Bytes base64;
    const Tensor *tensor;
} Blob;

struct Metadata {
    JsonList nodes;
    NameTable lists; /* for each KEY, a JsonList of positions in `nodes` */
    Blob *blobs;
    int blob_count;
};

/* An attribute object holds all the attributes of one call. Most of its fields hold their value as text, but these hold
 * the position of a node that has the value. */
static const char *const object_fields[] = {"axis", "exclusive", "mode", "reduction", "shape"};

static const char *field_text(const cJSON *node, const char *name) {
    return cJSON_GetStringValue(json_member(json_member(node, "attrs"), name));
}

static bool is_class(const cJSON *node, const char *name) {
    const char *key = cJSON_GetStringValue(json_member(node, "type_key"));
    return key && !strcmp(key, name);
}

static bool read_integer(const char *text, int64_t *value) {
    if (!text) return false;
    char *end = NULL;
    errno = 0;
    *value = strtoll(text, &end, 10);
    return end > text && !*end && !errno;
}

/* The offset of the quote that closes the string opened at `start`, or the size of the text. */
static size_t string_end(Bytes json, size_t start) {
    for (size_t at = start + 1; at < json.size; at++) {
        const uint8_t *quote = memchr(json.data + at, '"', json.size - at);
        if (!quote) break;
        at = (size_t)(quote - json.data);
        size_t backslashes = 0;
        while (json.data[at - 1 - backslashes] == '\\') backslashes++;
        if (backslashes % 2 == 0) return at;
    }
    return json.size;
}

/* The JSON with the strings of "b64ndarrays" emptied; what they held goes to metadata->blobs. */
static Bytes cut_blobs(Context *context, Bytes json, Metadata *metadata) {
    Text kept = {.context = context};
    size_t copied = 0;
    int64_t depth = 0;
    bool in_blobs = false;
    for (size_t at = 0; at < json.size; at++) {
        uint8_t c = json.data[at];
        depth += (c == '[' || c == '{') - (c == ']' || c == '}');
        if (c != '"') continue;
        size_t begin = at + 1;
        at = string_end(json, at);
        if (depth == 1) {
            in_blobs = bytes_start_with((Bytes){json.data + begin, json.size - begin}, "b64ndarrays\"");
        } else if (in_blobs) {
            APPEND(context, metadata->blobs, metadata->blob_count, (Blob){{json.data + begin, at - begin}});
            text_append(&kept, json.data + copied, begin - copied);
            copied = at;
        }
    }
    text_append(&kept, json.data + copied, json.size - copied);
    return text_bytes(&kept);
}

static bool index_lists(Context *context, Metadata *metadata, const cJSON *root) {
    JsonList keys = json_list(context, json_member(root, "keys")),
             arrays = json_list(context, json_member(root, "data"));
    JsonList *lists = NEW_ARRAY(context, JsonList, metadata->nodes.count); /* by position, as keys may share an array */
    for (int i = 0; i < keys.count; i++) {
        const char *key = cJSON_GetStringValue(keys.items[i]);
        int64_t position = json_natural(json_item(&arrays, i));
        const cJSON *array = json_item(&metadata->nodes, position);
        if (!key || !is_class(array, "Array")) return false;
        if (!lists[position].count) lists[position] = json_list(context, json_member(array, "data"));
        name_table_enter(&metadata->lists, key, strlen(key))->value = &lists[position];
    }
    return is_class(root, "Map");
}

Metadata *metadata_read(Context *context, Bytes json, Span marker) {
    Metadata *metadata = NEW(context, Metadata);
    const cJSON *tree = json_read(context, cut_blobs(context, json, metadata));
    if (!tree) {
        diagnose_error(context, marker, "the metadata is not a valid JSON object; is the file truncated?");
        return NULL;
    }
    metadata->nodes = json_list(context, json_member(tree, "nodes"));
    metadata->lists.context = context;
    if (index_lists(context, metadata, json_item(&metadata->nodes, json_natural(json_member(tree, "root")))))
        return metadata;
    diagnose_error(context, marker, "the root of the metadata is not a Map of Arrays");
    return NULL;
}

static bool refuse(Context *context, const Reference *reference, const char *problem) {
    return diagnose_error(context, reference->span, "meta[%s][%lld] %s", reference->key, (long long)reference->index,
                          problem);
}

static const cJSON *resolve(Context *context, const Metadata *metadata, const Reference *reference) {
    if (!metadata) {
        refuse(context, reference, "needs a #[metadata] section, and the file has none");
        diagnose_note(context, NOWHERE, "print(mod) leaves it out; save the text of mod.astext() instead");
        return NULL;
    }
    const NameEntry *list = name_table_find(&metadata->lists, reference->key, strlen(reference->key));
    const cJSON *node =
        json_item(&metadata->nodes, json_natural(json_item(list ? list->value : NULL, reference->index)));
    if (!node) refuse(context, reference, "is not in the metadata");
    return node;
}

/* Returns NULL, or what is wrong with the blob. */
static const char *decode_blob(Context *context, Blob *blob) {
    Bytes record;
    if (!base64_decode(context, blob->base64, &record)) return "is not valid base64";
    return tvm_tensor_wrap(context, record, &blob->tensor);
}

const Tensor *metadata_constant(Context *context, Metadata *metadata, const Reference *reference) {
    const cJSON *node = resolve(context, metadata, reference);
    if (!node) return NULL;
    int64_t index = 0;
    if (!is_class(node, "relay.Constant") || !read_integer(field_text(node, "data"), &index) || index < 0 ||
        index >= metadata->blob_count) {
        refuse(context, reference, "is not a constant with its data in the metadata");
        return NULL;
    }
    Blob *blob = &metadata->blobs[index];
    const char *problem = blob->tensor ? NULL : decode_blob(context, blob);
    if (problem) refuse(context, reference, arena_format(context, "in the metadata %s", problem));
    return blob->tensor;
}

static bool scalar_of(const cJSON *node, Literal *literal) {
    const char *text = cJSON_GetStringValue(json_member(node, "repr_str"));
    *literal = LITERAL(INTEGER(0));
    if (is_class(node, "IntImm")) return read_integer(field_text(node, "value"), &literal->integer);
    if (is_class(node, "runtime.BoxInt")) return read_integer(text, &literal->integer);
    *literal = is_class(node, "") ? LITERAL(NONE) : LITERAL(STRING(text ? text : ""));
    return is_class(node, "") || is_class(node, "runtime.String");
}

/* Converts a node to a scalar or a list of scalars. TVM stores no attribute this way that is a list of lists, so there
 * is no recursion here, and arrays that contain each other cannot cause an endless loop. */
static bool literal_of(Context *context, const Metadata *metadata, const cJSON *node, Literal *literal) {
    if (!is_class(node, "Array")) return scalar_of(node, literal);
    JsonList positions = json_list(context, json_member(node, "data"));
    Literal *items = NEW_ARRAY(context, Literal, positions.count);
    *literal = (Literal){.kind = LITERAL_LIST, .count = positions.count, .items = items};
    for (int i = 0; i < positions.count; i++)
        if (!scalar_of(json_item(&metadata->nodes, json_natural(positions.items[i])), &items[i])) return false;
    return true;
}

bool metadata_literal(Context *context, const Metadata *metadata, const Reference *reference, Literal *literal) {
    const cJSON *node = resolve(context, metadata, reference);
    return node && (literal_of(context, metadata, node, literal) ||
                    refuse(context, reference, "in the metadata is not an integer, a string or a list of them"));
}

static bool read_field(Context *context, const Metadata *metadata, const AttributeDefinition *definition,
                       const char *text, Literal *literal) {
    int64_t number = 0;
    bool is_number = read_integer(text, &number);
    for (int i = 0; i < COUNT(object_fields); i++)
        if (!strcmp(definition->name, object_fields[i]))
            return is_number && literal_of(context, metadata, json_item(&metadata->nodes, number), literal);
    *literal = is_number ? LITERAL(INTEGER(number)) : LITERAL(STRING(text));
    return true;
}

bool metadata_attribute(Context *context, const Metadata *metadata, const Reference *reference,
                        const AttributeDefinition *definition, Literal *literal) {
    const cJSON *node = resolve(context, metadata, reference);
    if (!node) return false;
    if (!is_class(node, reference->key)) return refuse(context, reference, "is of another class in the metadata");
    const char *text = field_text(node, definition->name);
    *literal = LITERAL(NONE);
    return !text || read_field(context, metadata, definition, text, literal) ||
           refuse(context, reference, arena_format(context, "has a damaged '%s' in the metadata", definition->name));
}
