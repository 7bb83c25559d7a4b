/* constants.c - tensors that the text spells out with R.const, or refers to in its metadata. */
#include "frontend/relax/reader.h"

#include <stdlib.h>
#include <string.h>

/* TVM prints the numbers that Python has no literal for as strings: "inf", "-inf" and "nan". */
static bool read_number(const Value *value, Scalar *number, Dtype *dtype) {
    if (value->kind != VALUE_LITERAL) return false;
    const Literal *literal = &value->literal;
    char *end = NULL;
    *dtype = literal->kind == LITERAL_BOOL || literal->kind == LITERAL_INTEGER ? DTYPE_INT64 : DTYPE_FLOAT64;
    if (literal->kind == LITERAL_STRING)
        number->real = strtod(literal->string, &end);
    else if (literal->kind == LITERAL_REAL)
        number->real = literal->real;
    else
        number->integer = literal->integer;
    return literal->kind != LITERAL_NONE && (!end || (end > literal->string && !*end));
}

/* Recurses once for each axis. */
static bool store_numbers(const Value *value, const Type *type, int axis, uint8_t **place) {
    if (axis < type->rank) {
        bool fits = value->kind == VALUE_TUPLE && value->count == type->shape[axis];
        for (int i = 0; fits && i < value->count; i++) fits = store_numbers(value->fields[i], type, axis + 1, place);
        return fits;
    }
    Scalar number;
    Dtype dtype;
    if (!read_number(value, &number, &dtype)) return false;
    scalar_store(type->dtype, *place, scalar_convert(dtype, type->dtype, number));
    *place += dtypes[type->dtype].bytes;
    return true;
}

const Value *relax_constant(Reader *reader, const Syntax *call, const Value *const *arguments) {
    if (call->count < 1 || call->count > 2 || (call->count == 2 && !value_is(arguments[1], LITERAL_STRING)))
        return relax_error(reader, call->span, "R.const takes a value and the name of its dtype");
    Type type = {0};
    const Value *first = arguments[0];
    for (; first->kind == VALUE_TUPLE && first->count && type.rank < MAX_SOURCE_RANK; first = first->fields[0])
        type.shape[type.rank++] = first->count;
    type.dtype = call->count == 2                   ? dtype_named(arguments[1]->literal.string)
                 : value_is(first, LITERAL_BOOL)    ? DTYPE_BOOL
                 : value_is(first, LITERAL_INTEGER) ? DTYPE_INT32
                                                    : DTYPE_FLOAT32;
    if (!type.dtype) return relax_error(reader, call->items[1]->span, "ampc has no dtype of this name");
    uint8_t *data = arena_allocate(reader->context, (size_t)arguments[0]->inner_count + 1, sizeof(Scalar)),
            *place = data;
    if (!store_numbers(arguments[0], &type, 0, &place))
        return relax_error(reader, call->items[0]->span,
                           "expected a number, or lists of numbers that are of one length");
    return relax_tensor(reader, import_constant(&reader->importer, tensor_wrap(reader->context, type, data)));
}

bool syntax_is_metadata(const Syntax *syntax) {
    if (!syntax_calls(syntax, "[]") || !syntax_calls(syntax->items[0], "[]")) return false;
    const Syntax *table = syntax->items[0]->items[0], *key = syntax->items[0]->items[1];
    return table->kind == SYNTAX_NAME && strcmp(table->name, "metadata") == 0 && key->literal.kind == LITERAL_STRING &&
           syntax->items[1]->literal.kind == LITERAL_INTEGER;
}

const Value *relax_metadata_constant(Reader *reader, const Syntax *index) {
    Context *context = reader->context;
    if (!reader->script->metadata.data) {
        diagnose_error(context, index->span, "this constant needs the module's metadata, and the file has none");
        diagnose_note(context, NOWHERE,
                      "print(mod) leaves it out; save the text of mod.script(show_meta=True) instead");
        return NULL;
    }
    if (!reader->metadata && !(reader->metadata = relax_read_metadata(context, reader->script))) return NULL;
    const char *key = index->items[0]->items[1]->literal.string;
    if (!relax_charge(reader, relax_text_work(key), index->span)) return NULL;
    const Tensor *tensor =
        relax_metadata_tensor(context, reader->metadata, key, index->items[1]->literal.integer, index->span);
    if (!tensor) return NULL;
    NameEntry *entry = name_table_enter(&reader->constants, (const char *)&tensor->data, sizeof tensor->data);
    if (!entry->value) entry->value = (void *)relax_tensor(reader, import_constant(&reader->importer, tensor));
    return entry->value;
}
