/* value.c - what an expression gives at compile time, and whether that is what its annotation says. */
#include "frontend/relay/inliner.h"
#include "support/integer.h"

Value *tensor_value(Inliner *inliner, Node *node) {
    return node ? arena_copy(inliner->context, &(Value){.kind = VALUE_TENSOR, .node = node}, sizeof(Value)) : NULL;
}

Value *tuple_value(Inliner *inliner, Value **fields, int count, Span at) {
    Value tuple = {.kind = VALUE_TUPLE, .count = count, .fields = fields};
    for (int i = 0; i < count && tuple.size <= MAX_NODES; i++) {
        tuple.size += 1 + fields[i]->size;
        tuple.height = (int)maximum(tuple.height, 1 + fields[i]->height);
    }
    if (tuple.size > MAX_NODES)
        diagnose_error(inliner->context, at, "with its inner tuples, this one is over the limit of %d fields",
                       MAX_NODES);
    else if (tuple.height >= MAX_NESTING)
        diagnose_error(inliner->context, at, "tuples nest deeper than the limit of %d", MAX_NESTING);
    else
        return arena_copy(inliner->context, &tuple, sizeof tuple);
    return NULL;
}

static const char *tuple_text(Context *context, int count) {
    return arena_format(context, "a tuple of %d field%s", count, count == 1 ? "" : "s");
}

const char *value_text(Context *context, const Value *value) {
    if (value->kind == VALUE_TENSOR) return type_text(context, &value->node->type);
    return value->kind == VALUE_TUPLE ? tuple_text(context, value->count) : "a function";
}

static const char *annotation_text(Context *context, const Annotation *annotation) {
    const Type *type = &annotation->type;
    if (annotation->is_tuple) return tuple_text(context, annotation->count);
    if (!type->rank) return type_text(context, type);
    return arena_format(context, "Tensor[%s, %s]", declared_shape_text(context, type), dtypes[type->dtype].name);
}

bool charge_work(Inliner *inliner, int64_t amount, Span at) {
    inliner->work += amount;
    return inliner->work <= MAX_WORK ||
           diagnose_error(inliner->context, at, "with its calls inlined, the model is over the limit of %d terms",
                          MAX_WORK);
}

static bool admits(const Annotation *annotation, const Value *value) {
    if (annotation->is_tuple) return value->kind == VALUE_TUPLE && value->count == annotation->count;
    return value->kind == VALUE_TENSOR && value->node->type.dtype == annotation->type.dtype &&
           shape_admits(&annotation->type, &value->node->type);
}

bool check_annotation(Inliner *inliner, const Annotation *annotation, const Value *value, const char *subject) {
    Context *context = inliner->context;
    if (!annotation) return true;
    if (!admits(annotation, value))
        return diagnose_error(context, annotation->span, "the type of %s%s says %s, but the value is %s",
                              subject ? "%" : "", subject ? subject : "the result",
                              annotation_text(context, annotation), value_text(context, value));
    for (int i = 0; i < annotation->count; i++)
        if (!check_annotation(inliner, annotation->fields[i], value->fields[i], subject)) return false;
    return charge_work(inliner, annotation->count, annotation->span);
}
