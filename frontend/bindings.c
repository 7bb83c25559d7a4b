/* bindings.c - decide whether each of a model's parameters is a weight or an input, and settle its type. */
#include "frontend/bindings.h"

#include "ir/length.h"
#include "support/file.h"
#include "support/text.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

enum { NAMES_SHOWN = 5 };

static bool file_has(const WeightFile *weights, const char *name) {
    return tensor_file_find(&weights->file, name) || tensor_file_problem(&weights->file, name);
}

bool bindings_mention(const Bindings *bindings, const char *name) {
    for (int i = 0; i < bindings->weight_count; i++)
        if (file_has(&bindings->weights[i], name)) return true;
    for (int i = 0; i < bindings->shape_count; i++)
        if (!strcmp(bindings->shapes[i].name, name)) return true;
    for (int i = 0; i < bindings->value_count; i++)
        if (!strcmp(bindings->values[i].name, name)) return true;
    return false;
}

const Tensor *bindings_weight(const Bindings *bindings, const char *name) {
    for (int i = bindings->weight_count - 1; i >= 0; i--) {
        const Tensor *tensor = tensor_file_find(&bindings->weights[i].file, name);
        if (tensor) return tensor;
    }
    return NULL;
}

/* An argument is FILE or NAME=FILE, and either part may contain '='. A damaged file is reported later, when
 * its samples are loaded. */
static void enter_sample_names(Context *context, const char *argument, NameTable *names) {
    const char *name = argument + (*argument == '%');
    for (const char *equals = name; (equals = strchr(equals, '=')); equals++)
        name_table_enter(names, name, (size_t)(equals - name));
    Bytes contents;
    if ((strchr(argument, '=') && access(argument, F_OK) != 0) || !file_read(context, argument, &contents)) return;
    Context *scratch = context_child(context);
    TensorFile file;
    if (tensor_file_parse(scratch, argument, contents, &file))
        for (int i = 0; i < file.count; i++)
            name_table_enter(names, file.tensors[i].name, strlen(file.tensors[i].name));
    context_destroy(scratch);
}

bool bindings_have_samples(Context *context, Bindings *bindings, const char *name) {
    NameTable *names = &bindings->sample_names;
    if (!names->context) {
        names->context = context;
        for (int i = 0; i < bindings->sample_count; i++) enter_sample_names(context, bindings->samples[i], names);
    }
    return name_table_find(names, name, strlen(name));
}

/* Returns the file that supplies this weight, which is the last one that has the name. Earlier files that have it are
 * marked as matched too, so that being overridden is no error. claim_shape does the same for --shape. */
static const TensorFile *claim_weight(Bindings *bindings, const char *name) {
    const TensorFile *found = NULL;
    for (int i = 0; i < bindings->weight_count; i++) {
        if (!file_has(&bindings->weights[i], name)) continue;
        bindings->weights[i].matched = true;
        bindings->weights[i].bound_count++;
        found = &bindings->weights[i].file;
    }
    return found;
}

static const ShapeBinding *claim_shape(Bindings *bindings, const char *name) {
    const ShapeBinding *found = NULL;
    for (int i = 0; i < bindings->shape_count; i++) {
        if (strcmp(bindings->shapes[i].name, name) != 0) continue;
        bindings->shapes[i].matched = true;
        found = &bindings->shapes[i];
    }
    return found;
}

static const char *claim_value(Bindings *bindings, const char *name) {
    const char *found = NULL;
    for (int i = 0; i < bindings->value_count; i++) {
        if (strcmp(bindings->values[i].name, name) != 0) continue;
        bindings->values[i].matched = true;
        found = bindings->values[i].value;
    }
    return found;
}

const Length *bindings_length(const Bindings *bindings, const char *name) {
    for (int i = 0; name && i < bindings->length_count; i++)
        if (strcmp(bindings->lengths[i]->name, name) == 0) return bindings->lengths[i];
    return NULL;
}

void bindings_add_length(Context *context, Bindings *bindings, const char *name, int64_t bound) {
    if (bindings_length(bindings, name)) return;
    Length length = {name, bound, bindings->length_count};
    APPEND(context, bindings->lengths, bindings->length_count, arena_copy(context, &length, sizeof length));
}

/* `3`, `seq` or `3*seq`, which may have spaces around it. */
static bool read_summand(const Bindings *bindings, const char *begin, const char *end, Extent *summand) {
    while (begin < end && end[-1] == ' ') end--;
    char *rest;
    int64_t number = strtoll(begin, &rest, 10);
    if (number < 0 || number > MOST_BOUND) return false;
    *summand = (Extent){number};
    if (rest == end && rest > begin) return true;
    bool has_factor = rest > begin && *rest == '*';
    begin = has_factor ? rest + 1 : begin + strspn(begin, " ");
    for (int i = 0; i < bindings->length_count; i++) {
        const Length *length = bindings->lengths[i];
        if ((ptrdiff_t)strlen(length->name) != end - begin || strncmp(length->name, begin, strlen(length->name)) != 0)
            continue;
        *summand = extent_sum((Extent){0}, extent_of_length(length), has_factor ? number : 1);
        return true;
    }
    return false;
}

bool bindings_extent(const Bindings *bindings, const char *text, Extent *extent) {
    const Length *length = bindings_length(bindings, text);
    *extent = length ? extent_of_length(length) : (Extent){0};
    for (const char *end; text && !length; text = *end ? end + 1 : NULL) {
        Extent summand;
        end = text + strcspn(text, "+");
        if (!read_summand(bindings, text, end, &summand)) return false;
        *extent = extent_sum(*extent, summand, 1);
        if (extent_most(extent) > INT32_MAX) return false;
    }
    return !extent_is_fixed(extent);
}

bool shape_admits(const Type *declared, const Type *actual) {
    if (declared->rank == UNKNOWN_EXTENT) return true;
    if (declared->rank != actual->rank) return false;
    for (int i = 0; i < declared->rank; i++)
        if (declared->shape[i] != UNKNOWN_EXTENT && declared->shape[i] != actual->shape[i]) return false;
    return true;
}

static const char *joined_shape(Context *context, const Type *type, const char *separator, const char *unknown) {
    Text text = {.context = context};
    for (int i = 0; i < type->rank; i++) {
        if (i) text_format(&text, "%s", separator);
        if (type->shape[i] == UNKNOWN_EXTENT)
            text_format(&text, "%s", unknown);
        else
            text_format(&text, "%lld", (long long)type->shape[i]);
    }
    return text.size ? text.data : "";
}

const char *declared_shape_text(Context *context, const Type *declared) {
    return arena_format(context, "(%s)", joined_shape(context, declared, ", ", "?"));
}

bool tensor_converts_to(const Tensor *tensor, Dtype dtype) {
    Dtype stored = tensor->type.dtype;
    if (dtypes[dtype].is_float != dtypes[stored].is_float) return false;
    if (dtype == stored || dtypes[dtype].is_float) return true;
    for (int64_t i = 0, count = type_elements(&tensor->type); i < count; i++) {
        Scalar value = tensor_element(tensor, i);
        bool changes_sign = value.integer < 0 && dtypes[stored].is_signed != dtypes[dtype].is_signed;
        if (changes_sign || scalar_convert(stored, dtype, value).integer != value.integer) return false;
    }
    return true;
}

static bool check_weight(Context *context, const TensorFile *file, const Type *declared, Origin origin) {
    const Tensor *stored = tensor_file_find(file, origin.id);
    if (!stored)
        return diagnose_error(context, origin.span, "'%s' in %s %s", origin.id, file->path,
                              tensor_file_problem(file, origin.id));
    if (!shape_admits(declared, &stored->type))
        return diagnose_error(context, origin.span, "'%s' has shape %s in the model, but %s in %s", origin.id,
                              declared_shape_text(context, declared), shape_text(context, &stored->type), file->path);
    return declared->dtype == DTYPE_NONE || tensor_converts_to(stored, declared->dtype) ||
           diagnose_error(context, origin.span, "'%s' is %s in the model, but holds %s values in %s", origin.id,
                          dtypes[declared->dtype].name, dtypes[stored->type.dtype].name, file->path);
}

static Node *bind_weight(Context *context, Graph *graph, const TensorFile *file, const Type *declared, Origin origin) {
    if (!check_weight(context, file, declared, origin)) return NULL;
    const Tensor *tensor = tensor_file_find(file, origin.id);
    Dtype stored = tensor->type.dtype, dtype = declared->dtype;
    if (dtype == DTYPE_NONE) dtype = stored == DTYPE_FLOAT64 ? DTYPE_FLOAT32 : stored;
    return graph_constant(context, graph, dtype == stored ? tensor : tensor_dense(context, tensor, dtype), origin);
}

static bool require_static(Context *context, const Type *declared, Origin origin) {
    if (declared->rank == UNKNOWN_EXTENT)
        return diagnose_error(context, origin.span, "input '%s' has no shape; give it one with --shape %s=N,N,...",
                              origin.id, origin.id);
    for (int i = 0; i < declared->rank; i++)
        if (declared->shape[i] == UNKNOWN_EXTENT)
            return diagnose_error(
                context, origin.span, "input '%s' has unknown dimensions in %s; fix them with --shape %s=%s", origin.id,
                declared_shape_text(context, declared), origin.id, joined_shape(context, declared, ",", "N"));
    return true;
}

/* NULL unless the whole text is a number that the type holds. */
static const Tensor *parse_value(Context *context, const char *text, Type type) {
    if (type.dtype == DTYPE_BOOL)
        text = strcasecmp(text, "true") == 0 ? "1" : strcasecmp(text, "false") == 0 ? "0" : text;
    char *end;
    if (dtypes[type.dtype].is_float) {
        double real = strtod(text, &end);
        return *end ? NULL : tensor_of_reals(context, type, &real);
    }
    errno = 0;
    int64_t integer = strtoll(text, &end, 10);
    if (*end || errno) return NULL;
    const Tensor *wide = tensor_of_integers(context, (Type){.dtype = DTYPE_INT64}, &integer);
    return tensor_converts_to(wide, type.dtype) ? tensor_of_integers(context, type, &integer) : NULL;
}

static Node *bind_value(Context *context, Graph *graph, const char *text, Type declared, Origin origin) {
    if (declared.rank == UNKNOWN_EXTENT) declared.rank = 0;
    Type single = declared;
    for (int i = 0; i < single.rank; i++) single.shape[i] = 1;
    if (!shape_admits(&declared, &single)) {
        diagnose_error(context, origin.span, "--set is for a scalar, but '%s' has shape %s; bind it with --weights",
                       origin.id, declared_shape_text(context, &declared));
        return NULL;
    }
    const Tensor *value = parse_value(context, text, single);
    if (!value)
        diagnose_error(context, origin.span, "--set gives '%s' the value '%s', which %s cannot hold", origin.id, text,
                       dtypes[single.dtype].name);
    return graph_constant(context, graph, value, origin);
}

/* A shape has the greatest value of each run-time extent. */
static void fill_bounds(const Bindings *bindings, const char *const *names, Type *type) {
    Extent extent;
    for (int i = 0; names && i < type->rank; i++)
        if (bindings_extent(bindings, names[i], &extent)) type->shape[i] = extent_most(&extent);
}

static bool apply_shape(Context *context, const Bindings *bindings, const ShapeBinding *given, Type *declared,
                        Origin origin) {
    Type type = type_make(declared->dtype, given->type.rank, given->type.shape);
    fill_bounds(bindings, given->names, &type);
    for (int i = 0; i < type.rank; i++)
        if (type.shape[i] == UNKNOWN_EXTENT)
            return diagnose_error(context, NOWHERE, "--shape gives '%s' the length '%s', which needs --bound %s=MAX",
                                  origin.id, given->names[i], given->names[i]);
    if (!shape_admits(declared, &type))
        return diagnose_error(context, origin.span, "--shape gives '%s' the shape %s, but the model says %s", origin.id,
                              shape_text(context, &type), declared_shape_text(context, declared));
    *declared = type;
    return true;
}

static Node *bind_input(Context *context, Graph *graph, const Bindings *bindings, Type type, const char *const *names,
                        Origin origin) {
    Node *input = require_static(context, &type, origin) ? graph_parameter(context, graph, type, origin) : NULL;
    Extent extent;
    for (int i = 0; names && i < type.rank; i++)
        if (bindings_extent(bindings, names[i], &extent)) type_set_extent(context, &type, i, &extent);
    if (input) input->extents = type.extents;
    return input;
}

Node *bind_parameter(Context *context, Graph *graph, Bindings *bindings, Type declared, const char *const *names,
                     Origin origin) {
    const ShapeBinding *given = claim_shape(bindings, origin.id);
    if (given && !apply_shape(context, bindings, given, &declared, origin)) return NULL;
    const TensorFile *file = claim_weight(bindings, origin.id);
    const char *value = claim_value(bindings, origin.id);
    if (file && !value) return bind_weight(context, graph, file, &declared, origin);
    if (declared.dtype == DTYPE_NONE) declared.dtype = DTYPE_FLOAT32;
    if (value) return bind_value(context, graph, value, declared, origin);
    if (given) names = given->names;
    fill_bounds(bindings, names, &declared);
    return bind_input(context, graph, bindings, declared, names, origin);
}

Node *bind_replacement(Context *context, Graph *graph, Bindings *bindings, Type declared, Origin origin) {
    for (int i = 0; i < bindings->weight_count; i++)
        bindings->weights[i].replaces_some |= file_has(&bindings->weights[i], origin.id);
    return bind_weight(context, graph, claim_weight(bindings, origin.id), &declared, origin);
}

static void list_name(Text *list, const char *name, int index, int count) {
    if (index < NAMES_SHOWN) text_format(list, "%s'%s'", index ? ", " : "", name);
    if (index == NAMES_SHOWN) text_format(list, " and %d more", count - index);
}

bool note_input_names(Context *context, const Graph *graph) {
    Text list = {.context = context};
    for (int i = 0; i < graph->input_count; i++) list_name(&list, graph->inputs[i]->origin.id, i, graph->input_count);
    return diagnose_note(context, NOWHERE, "the model's inputs are: %s", list.size ? list.data : "none");
}

bool note_tensor_names(Context *context, const TensorFile *file) {
    Text list = {.context = context};
    for (int i = 0; i < file->count; i++) list_name(&list, file->tensors[i].name, i, file->count);
    const char *none = file->by_name.count ? "nothing that ampc can use as a tensor" : "no tensor";
    return diagnose_note(context, NOWHERE, "%s holds: %s", file->path, list.size ? list.data : none);
}

static bool refuse_weights(Context *context, const TensorFile *file, const Graph *graph) {
    diagnose_error(context, NOWHERE, "no tensor in %s is named like a parameter of the model", file->path);
    if (file->count == 1 && !*file->tensors[0].name)
        return diagnose_note(context, NOWHERE, "a .npy file has no names; use .npz or .safetensors");
    note_tensor_names(context, file);
    return note_input_names(context, graph);
}

/* Exporters rename, transpose and merge weights, so a checkpoint may match only some of the model's constants. */
static void warn_of_leftovers(Context *context, const WeightFile *weights) {
    if (weights->replaces_some && weights->bound_count < weights->file.count)
        diagnose_warning(context, NOWHERE,
                         "%s replaces constants of the model, but %d of its %d tensors match nothing; if the exporter "
                         "renamed those, they keep their old values",
                         weights->file.path, weights->file.count - weights->bound_count, weights->file.count);
}

static bool has_length(const Graph *graph, const Length *length) {
    for (int i = 0; i < graph->input_count; i++)
        for (int axis = 0; graph->inputs[i]->extents && axis < graph->inputs[i]->type.rank; axis++)
            if (extent_as_length(graph->inputs[i]->extents->of[axis]) == length) return true;
    return false;
}

static bool check_lengths_matched(Context *context, const Bindings *bindings, const Graph *graph) {
    for (int i = 0; i < bindings->length_count; i++) {
        const char *name = bindings->lengths[i]->name;
        if (i >= bindings->given_length_count || has_length(graph, bindings->lengths[i])) continue;
        diagnose_error(context, NOWHERE, "the length '%s' has a bound, but no input has a dimension of that name",
                       name);
        return diagnose_note(context, NOWHERE, "--shape can name a dimension, as in --shape x=1,%s,8", name);
    }
    return true;
}

bool bindings_check_matched(Context *context, const Bindings *bindings, const Graph *graph) {
    for (int i = 0; i < bindings->weight_count; i++) {
        if (!bindings->weights[i].matched) return refuse_weights(context, &bindings->weights[i].file, graph);
        warn_of_leftovers(context, &bindings->weights[i]);
    }
    for (int i = 0; i < bindings->shape_count; i++) {
        if (bindings->shapes[i].matched) continue;
        diagnose_error(context, NOWHERE, "--shape names '%s', which is not an input", bindings->shapes[i].name);
        return note_input_names(context, graph);
    }
    for (int i = 0; i < bindings->value_count; i++) {
        if (bindings->values[i].matched) continue;
        diagnose_error(context, NOWHERE, "--set names '%s', which is not an input", bindings->values[i].name);
        return note_input_names(context, graph);
    }
    return check_lengths_matched(context, bindings, graph);
}
