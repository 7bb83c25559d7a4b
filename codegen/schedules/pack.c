/* pack.c - lay each constant out in the order that its kernel reads it, and point the kernel there.
 * The pass settles only places. The bytes are written later and once, by write_weights.c. */
#include "codegen/schedules/pack.h"

#include "codegen/schedules/narrow.h"
#include "codegen/schedules/scheduler.h"
#include "codegen/schedules/tied_table.h"
#include "support/integer.h"

/* Biases and the like stay float32: more accurate, read without widening, and too small to matter. */
enum { SMALL_CONSTANT = 4096 };

/* A second copy of so few elements is smaller than the code that would find them in a product's panels. */
enum { TINY_TABLE = 256 };

typedef struct {
    Scheduler *scheduler;
    ScheduledKernel *products; /* the kernels with constant weights, as they were before this pass */
    int product_count;
    Packing *packings;
    int packing_count;
    int64_t bytes;
    NameTable known;  /* the buffers made so far, by packing_key, so that equal packings are stored once */
    NameTable tables; /* for each table that is looked up, the kernel whose panels hold it, if there is one */
} Packer;

Text packing_key(Context *context, const Packing *packing, Dtype dtype) {
    const Type *type = &packing->tensor.type;
    Text key = {.context = context};
    text_format(&key, "%p %d %d", (const void *)packing->tensor.data, type->dtype, dtype);
    text_append(&key, type->shape, (size_t)type->rank * sizeof *type->shape);
    for (int axis = 0; axis < type->rank; axis++)
        if (type->shape[axis] > 1) text_append(&key, &packing->tensor.strides[axis], sizeof(int64_t));
    text_append(&key, &packing->format, sizeof packing->format);
    if (packing->scale) text_append(&key, packing->scale, (size_t)product(type->shape, 2) * sizeof *packing->scale);
    const Blocks *blocks = packing->blocks;
    if (!blocks) return key;
    text_format(&key, "%d %lld", blocks->bits, (long long)blocks->size);
    text_append(&key, blocks->scales, (size_t)blocks->count * sizeof *blocks->scales);
    if (blocks->zeros) text_append(&key, blocks->zeros, (size_t)blocks->count * sizeof *blocks->zeros);
    return key;
}

static const Buffer *enter_packing(Packer *packer, Packing packing, const Buffer *constant, Dtype dtype,
                                   int64_t elements) {
    Context *context = packer->scheduler->context;
    Text key = packing_key(context, &packing, dtype);
    NameEntry *entry = name_table_enter(&packer->known, key.data, key.size);
    if (entry->value) return entry->value;

    Buffer *buffer = buffer_create(context, BUFFER_WEIGHTS, dtype, elements, constant->constant->given_by);
    buffer->offset = round_up(packer->bytes, packer->scheduler->target->alignment);
    packer->bytes = buffer->offset + buffer_bytes(buffer);
    packing.buffer = entry->value = buffer;
    APPEND(context, packer->packings, packer->packing_count, packing);
    return buffer;
}

/* The elements that a load reads, each once, with the heads of a bundle or a gather's indexed axis first. Gives the
 * load the strides that it would have in a row-major copy of them. */
static Tensor make_row_major(Context *context, Term *load, const Type *space) {
    Tensor read = term_tensor(load, space), tensor = {.type.dtype = read.type.dtype, .data = read.data};
    int64_t *strides[MAX_RANK + 1], dense[MAX_RANK];
    for (const Drift **link = &load->access.drift; *link;) {
        Drift *drift = arena_copy(context, *link, sizeof **link);
        tensor.type.shape[tensor.type.rank] = drift->loop->turns;
        tensor.strides[tensor.type.rank] = drift->elements;
        strides[tensor.type.rank++] = &drift->elements;
        *link = drift;
        link = &drift->outer;
    }
    if (load->index_stride && load->index_extent > 1) {
        tensor.type.shape[0] = load->index_extent;
        tensor.strides[0] = load->index_stride;
        strides[tensor.type.rank++] = &load->index_stride;
    }
    for (int axis = 0; axis < space->rank; axis++) {
        if (space->shape[axis] == 1 || !read.strides[axis]) continue;
        tensor.type.shape[tensor.type.rank] = space->shape[axis];
        tensor.strides[tensor.type.rank] = read.strides[axis];
        strides[tensor.type.rank++] = &load->access.strides[axis];
    }
    strides_dense(&tensor.type, dense);
    for (int axis = 0; axis < tensor.type.rank; axis++) *strides[axis] = dense[axis];
    load->access.offset = 0;
    return tensor;
}

static void pack_dense(Packer *packer, const Node *reader, Term *load, const Type *space) {
    Tensor tensor = make_row_major(packer->scheduler->context, load, space);
    const Buffer *constant = load->access.buffer;
    int64_t elements = type_elements(&tensor.type);
    Dtype dtype = elements <= SMALL_CONSTANT ? dtype_widened(constant->dtype) : constant->dtype;
    load->access.buffer =
        enter_packing(packer, (Packing){.reader = reader, .tensor = tensor}, constant, dtype, elements);
    /* A quantized softmax's table is as long as its scale needs. In a weights file that must not move what follows. */
    if (packer->scheduler->options->interface_for_weights && load->operands[INDEX_OPERAND])
        packer->bytes =
            maximum(packer->bytes, load->access.buffer->offset + (UINT8_MAX + 1) * (int64_t)dtypes[dtype].bytes);
}

/* A window's columns are its groups. Axes of one tap are left out, since users of one matrix may differ in those. */
Tensor weights_in_order(Context *context, const Kernel *kernel, bool taps_innermost) {
    Expression weights = kernel->window.weights;
    int axes[MAX_RANK] = {kernel->kind == KERNEL_WINDOW, kernel->kind != KERNEL_WINDOW}, rank = weights.space.rank;
    for (int axis = 2; axis < rank; axis++) axes[axis] = !taps_innermost ? axis : axis == 2 ? rank - 1 : axis - 1;
    expression_transpose(context, &weights, axes);
    for (int axis = rank - 2; axis >= 2; axis--)
        if (weights.space.shape[axis] == 1) expression_merge(context, &weights, axis);
    return term_tensor(expression_root(&weights), &weights.space);
}

static Tensor taps_as_channels(Context *context, const Tensor *weights) {
    const Type *type = &weights->type;
    Type flat = {type->dtype, 3, {type->shape[0], type->shape[1], product(type->shape + 2, type->rank - 2)}};
    return *tensor_wrap(context, flat, tensor_dense(context, weights, type->dtype)->data);
}

int64_t packed_depth(const Packing *packing) {
    const Type *type = &packing->tensor.type;
    return product(type->shape + 2, type->rank - 3) * packing->format.channels;
}

/* Groups start on even elements, which keeps every pair of narrow weights aligned. */
int64_t packed_group_elements(const Packing *packing) {
    int64_t column = column_elements(&packing->format.multiplication, packed_depth(packing));
    return round_up(round_up(packing->tensor.type.shape[1], packing->format.lanes) * column, 2);
}

static bool has_constant_weights(const Kernel *kernel) {
    return kernel_weights(kernel) && term_is_constant_load(kernel_weights_load(kernel));
}

static PanelShape shape_of(const ScheduledKernel *scheduled) {
    return scheduled->shared_panels ? *scheduled->shared_panels : schedule_panels(&scheduled->schedule);
}

static Packing panels_of(const Scheduler *scheduler, const ScheduledKernel *scheduled) {
    const Target *target = scheduler->target;
    const Kernel *kernel = &scheduled->kernel;
    const Buffer *constant = kernel_weights_load(kernel)->access.buffer;
    PanelShape shape = shape_of(scheduled);
    Packing packing = {.reader = kernel->node,
                       .tensor = weights_in_order(scheduler->context, kernel, shape.taps_innermost),
                       .scale = kernel->window.column_scale,
                       .blocks = term_blocks(kernel_weights_load(kernel))};
    if (shape.multiplication.patches) packing.tensor = taps_as_channels(scheduler->context, &packing.tensor);
    if (scheduled->adopted) {
        packing.format = *scheduled->adopted;
        return packing;
    }
    const Type *type = &packing.tensor.type;
    bool interleaves = dtype_is_narrow(constant->dtype) && target_interleaves(target, constant->dtype);
    /* oneDNN takes row-major weights, which are panels of one column. */
    CommonPanels stored = stored_panels(&shape, scheduled->schedule.method == METHOD_OFFLOAD ? 1 : target->lanes);
    int64_t lanes = stored.lanes, vectors = stored.columns / lanes;
    int64_t last_vectors = divide_up(type->shape[1] % (vectors * lanes), lanes);
    packing.format = (PanelFormat){
        .panel_columns = vectors * lanes,
        .lanes = lanes,
        .channels = round_up(type->shape[type->rank - 1], channel_multiple(&shape.multiplication)),
        .multiplication = shape.multiplication,
        .interleaved_whole = interleaves && packs_pairs(kernel, shape, vectors),
        .interleaved_last = interleaves && packs_pairs(kernel, shape, last_vectors),
    };
    return packing;
}

static const Buffer *enter_panels(Packer *packer, const Packing *packing, const Term *load) {
    const Buffer *constant = load->access.buffer;
    Dtype dtype = packing->blocks ? DTYPE_INT8 : constant->dtype;
    return enter_packing(packer, *packing, constant, dtype,
                         packing->tensor.type.shape[0] * packed_group_elements(packing));
}

/* Afterwards the strides of groups and columns are in elements, and those of the sum in rows of a panel. */
static void pack_panels(Packer *packer, ScheduledKernel *scheduled) {
    Kernel *kernel = &scheduled->kernel;
    PanelShape shape = shape_of(scheduled);
    Packing packing = panels_of(packer->scheduler, scheduled);
    Access access = {enter_panels(packer, &packing, kernel_weights_load(kernel))};
    Type summed = kernel->window.weights.space;
    int channels = summed.rank - 1;
    summed.shape[channels] =
        shape.taps_innermost ? 1 : channel_elements(&shape.multiplication, packing.format.channels);
    strides_dense(&summed, access.strides);
    if (shape.taps_innermost) access.strides[channels] = kernel_taps(kernel);
    access.strides[1] = column_elements(&shape.multiplication, packed_depth(&packing));
    access.strides[0] = kernel->kind == KERNEL_WINDOW ? packed_depth(&packing) : packed_group_elements(&packing);
    expression_edit(packer->scheduler->context, &kernel->window.weights)->access = access;
}

/* Afterwards the first stride is from one set of groups to the next, and the others mean nothing. */
static void pack_narrow(Packer *packer, ScheduledKernel *scheduled) {
    Kernel *kernel = &scheduled->kernel;
    const LaneOrder *order = &scheduled->schedule.narrow.order;
    const Term *load = kernel_weights_load(kernel);
    Packing packing = {.reader = kernel->node,
                       .tensor = term_tensor(load, &kernel->window.weights.space),
                       .scale = kernel->window.column_scale,
                       .format.order = *order};
    int64_t each = narrow_set_elements(order, &packing.tensor.type);
    const Buffer *buffer = enter_packing(packer, packing, load->access.buffer, load->access.buffer->dtype,
                                         each * divide_up(kernel_groups(kernel), order->groups));
    expression_edit(packer->scheduler->context, &kernel->window.weights)->access = (Access){buffer, .strides = {each}};
}

/* The product whose panels hold the table, or NULL. */
static const ScheduledKernel *find_tied_product(Packer *packer, const Packing *table, Dtype dtype) {
    Context *context = packer->scheduler->context;
    Text key = packing_key(context, table, dtype);
    const NameEntry *known = name_table_find(&packer->tables, key.data, key.size);
    if (known) return known->value;
    NameEntry *entry = name_table_enter(&packer->tables, key.data, key.size);
    for (int i = 0; i < packer->product_count && !entry->value; i++) {
        const Kernel *kernel = &packer->products[i].kernel;
        if (kernel_weights_load(kernel)->access.buffer->dtype != dtype) continue;
        if (kernel_columns(kernel) != table->tensor.type.shape[0]) continue;
        Packing packing = panels_of(packer->scheduler, &packer->products[i]);
        if (panels_hold_table(context, &packing, table)) entry->value = &packer->products[i];
    }
    return entry->value;
}

/* A table in blocks is always in panels: a product's if one has it, and else panels of one column each. */
static const Term *lookup_in_blocks(Packer *packer, const Node *reader, const Term *term) {
    Context *context = packer->scheduler->context;
    const Blocks *blocks = term_blocks(term);
    const Tensor *weights = &blocks->weights;
    Tensor rows = {type_make(weights->type.dtype, 2, weights->type.shape + 1),
                   weights->data,
                   {weights->strides[1], weights->strides[2]}};
    const ScheduledKernel *product =
        find_tied_product(packer, &(Packing){.tensor = rows, .blocks = blocks}, DTYPE_FLOAT32);
    Packing packing = {.reader = reader, .tensor = *weights, .blocks = blocks};
    packing.format = (PanelFormat){1, 1, round_up(rows.type.shape[1], blocks->size), multiplication_of_table(blocks)};
    if (product) packing = panels_of(packer->scheduler, product);
    packing.buffer = enter_panels(packer, &packing, product ? kernel_weights_load(&product->kernel) : term);

    Term element = {TERM_IOTA, DTYPE_INT32, .access = term->access};
    element.access.buffer = NULL;
    const Term *channel = term_binary(context, SCALAR_DIVIDE, term_create(context, element),
                                      term_number(context, DTYPE_INT32, (Scalar){.integer = rows.strides[1]}));
    return weight_in_panels(context, &packing, term->operands[INDEX_OPERAND], channel);
}

/* With or without an index. */
static bool loads_constant(const Term *term) {
    return term->kind == TERM_LOAD && term->access.buffer->kind == BUFFER_CONSTANT;
}

/* If the term looks rows up in a table that a product packs too, returns the term that finds them in its panels. */
static const Term *tied_lookup(Packer *packer, const Node *reader, const Term *term, const Type *space) {
    Context *context = packer->scheduler->context;
    if (!loads_constant(term)) return NULL;
    if (term_blocks(term)) return lookup_in_blocks(packer, reader, term);
    if (!term->index_stride || term->index_extent == 1) return NULL;
    Term dense = *term;
    Tensor table = make_row_major(packer->scheduler->context, &dense, space);
    if (type_elements(&table.type) <= TINY_TABLE) return NULL;
    const ScheduledKernel *product = find_tied_product(packer, &(Packing){.tensor = table}, term->access.buffer->dtype);
    if (!product) return NULL;

    Packing packing = panels_of(packer->scheduler, product);
    packing.buffer = enter_panels(packer, &packing, kernel_weights_load(&product->kernel));
    Term channel = {TERM_IOTA, DTYPE_INT32, .access = dense.access};
    channel.access.buffer = NULL;
    return weight_in_panels(context, &packing, term->operands[INDEX_OPERAND], term_create(context, channel));
}

static void pack_expression(Packer *packer, const Node *reader, Expression *expression) {
    Context *context = packer->scheduler->context;
    for (int i = 0; i < expression->count; i++) { /* a replacement leaves the terms before it in their places */
        const Term *lookup = tied_lookup(packer, reader, &expression->terms[i], &expression->space);
        if (lookup) *expression = expression_replace(context, expression, &expression->terms[i], lookup);
    }
    Term *terms = NULL;
    for (int i = 0; i < expression->count; i++) {
        if (!loads_constant(&expression->terms[i])) continue;
        if (!terms) terms = expression_edit(context, expression);
        pack_dense(packer, reader, &terms[i], &expression->space);
    }
}

/* A variant adds its weights to those of the variants before it, and shares any that it packs in the same way. */
static void keep_stored(Packer *packer, const PackedWeights *stored) {
    Context *context = packer->scheduler->context;
    for (const Packing *packing = stored->packings; packing != stored->packings + stored->packing_count; packing++) {
        Text key = packing_key(context, packing, packing->buffer->dtype);
        name_table_enter(&packer->known, key.data, key.size)->value = (void *)packing->buffer;
        APPEND(context, packer->packings, packer->packing_count, *packing);
    }
    packer->bytes = stored->bytes;
}

void pack_weights(Scheduler *scheduler) {
    Packer packer = {scheduler, .known = {.context = scheduler->context}, .tables = {.context = scheduler->context}};
    if (scheduler->options->stored_weights) keep_stored(&packer, scheduler->options->stored_weights);
    for (int i = 0; i < scheduler->kernel_count; i++)
        if (has_constant_weights(&scheduler->kernels[i].kernel) &&
            scheduler->kernels[i].schedule.method != METHOD_NARROW)
            APPEND(scheduler->context, packer.products, packer.product_count, scheduler->kernels[i]);
    for (int i = 0; i < scheduler->kernel_count; i++) {
        Kernel *kernel = &scheduler->kernels[i].kernel;
        if (scheduler->kernels[i].schedule.method == METHOD_NARROW) pack_narrow(&packer, &scheduler->kernels[i]);
        if (has_constant_weights(kernel)) pack_panels(&packer, &scheduler->kernels[i]);
        Expression *expressions[MAX_EXPRESSIONS];
        int count = kernel_editable_expressions(kernel, expressions);
        for (int j = 0; j < count; j++) pack_expression(&packer, kernel->node, expressions[j]);
    }
    int64_t largest_panel = 0;
    for (int i = 0; i < packer.packing_count; i++) {
        const Packing *packing = &packer.packings[i];
        if (!packing->format.panel_columns) continue;
        largest_panel = maximum(largest_panel, (packing->format.panel_columns + 1) * packed_depth(packing));
    }
    void *room = arena_allocate(scheduler->context, (size_t)largest_panel, sizeof(int64_t));
    scheduler->weights = (PackedWeights){packer.packings, packer.packing_count, packer.bytes, room};
}
