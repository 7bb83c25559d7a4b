/* print.c - write a kernel as nested loops around assignments.
 * Axes of one element are left out. A term that several others read is given a name and printed once. */
#include "codegen/kernels/print.h"

#include <inttypes.h>
#include <stdlib.h>

#include "ir/operator.h"

/* One expression at one point of its space. */
typedef struct {
    const Listing *listing;
    Context *context;
    const Expression *expression;
    const char *axes[MAX_RANK]; /* their names */
    int depth;                  /* of the loops around it */
    int sum_count;
    const char **texts; /* by term, once it is printed */
} Point;

const char *buffer_name(Context *context, const Buffer *buffer, int number) {
    static const char *const words[] = {
        [BUFFER_WORKSPACE] = "tensor", [BUFFER_INPUT] = "input",       [BUFFER_OUTPUT] = "output",
        [BUFFER_STATUS] = "status",    [BUFFER_CONSTANT] = "constant", [BUFFER_WEIGHTS] = "weights",
        [BUFFER_SCRATCH] = "scratch",  [BUFFER_STATE] = "state",       [BUFFER_LENGTHS] = "lengths",
    };
    bool is_port = buffer->kind == BUFFER_INPUT || buffer->kind == BUFFER_OUTPUT;
    if (buffer->kind == BUFFER_LENGTHS) return words[buffer->kind];
    return arena_format(context, "%s%d", words[buffer->kind], is_port ? buffer->port : number);
}

const char *drift_name(Context *context, const Drift *drift) {
    if (drift->loop) return turn_name(context, drift->loop);
    return arena_format(context, "(%s)", printable(context, extent_text(context, drift->extent)));
}

const char *node_label(Context *context, const Node *node) {
    const char *id = printable(context, node->origin.id ? node->origin.id : "a constant");
    return node->op ? arena_format(context, "%s (%s)", id, node->op->name) : id;
}

const char *turn_name(Context *context, const Region *loop) {
    int depth = 0;
    for (const Region *outer = loop->parent; outer; outer = outer->parent) depth += outer->kind == REGION_REPEAT;
    return arena_format(context, "turn%d", depth);
}

static NameEntry *name_entry(const Listing *listing, const Buffer *buffer) {
    return name_table_find(&listing->names, (const char *)&buffer, sizeof(const Buffer *));
}

const char *listing_name(const Listing *listing, const Buffer *buffer) {
    const NameEntry *entry = name_entry(listing, buffer);
    return entry ? entry->value : NULL;
}

void listing_declare(Listing *listing, const Buffer *buffer, const char *name, const Kernel *user) {
    Context *context = listing->text->context;
    if (name_entry(listing, buffer)) return;
    name_table_enter(&listing->names, (const char *)&buffer, sizeof(const Buffer *))->value =
        arena_format(context, "%s", name);
    const char *type = arena_format(context, "%s[%" PRId64 "]", dtypes[buffer->dtype].name, buffer->elements);
    const Node *node = buffer->kind == BUFFER_CONSTANT ? buffer->constant->given_by : buffer->node;
    if (buffer->kind == BUFFER_WORKSPACE || buffer->kind == BUFFER_OUTPUT) node = user->node;
    text_format(listing->text, "    %-12s %-18s from %s\n", name, type, node ? node_label(context, node) : "the call");
}

/* Recurses no deeper than regions nest. */
void listing_region(const Listing *listing, const Region *region) {
    if (!region) return;
    Text *text = listing->text;
    listing_region(listing, region->parent);
    if (region->kind == REGION_RESET)
        text_format(text, "    at a reset only\n");
    else if (region->kind == REGION_REPEAT)
        text_format(text, "    in each %s < %" PRId64 "\n", turn_name(text->context, region), region->turns);
    else
        text_format(text, "    %s %s%s\n", region->kind == REGION_WHILE ? "while" : "only if",
                    region->when ? "" : "not ", listing_name(listing, region->condition));
}

static void print_line(const Point *point, const char *line) {
    text_format(point->listing->text, "%*s%s\n", 4 * point->depth, "", line);
}

/* Adds `factor * name` to a sum, or just the factor if there is no name. */
static void add_multiple(Text *sum, int64_t factor, const char *name) {
    if (!factor) return;
    text_format(sum, "%s", factor < 0 ? (sum->size ? " - " : "-") : (sum->size ? " + " : ""));
    if (!name || llabs(factor) != 1) text_format(sum, "%lld%s", llabs(factor), name ? "*" : "");
    if (name) text_format(sum, "%s", name);
}

static const char *text_of(const Point *point, const Term *term) {
    return point->texts[term - point->expression->terms];
}

static const char *infix_of(const Term *term) {
    static const char *const signs[SCALAR_OP_COUNT] = {
        [SCALAR_ADD] = "+",    [SCALAR_SUBTRACT] = "-",   [SCALAR_MULTIPLY] = "*", [SCALAR_DIVIDE] = "/",
        [SCALAR_EQUAL] = "==", [SCALAR_NOT_EQUAL] = "!=", [SCALAR_LESS] = "<",     [SCALAR_LESS_EQUAL] = "<=",
    };
    return term->kind == TERM_APPLY ? signs[term->op] : NULL;
}

/* The text of a term where it stands beside an infix operator. */
static const char *enclosed(const Point *point, const Term *term) {
    bool is_named = !term_is_leaf(term) && term != expression_root(point->expression) &&
                    !expression_only_reader(point->expression, term);
    const char *text = text_of(point, term);
    return infix_of(term) && !is_named ? arena_format(point->context, "(%s)", text) : text;
}

static const char *index_text(const Point *point, const Term *term) {
    Text sum = {.context = point->context};
    if (term->operands[INDEX_OPERAND])
        add_multiple(&sum, term->index_stride, enclosed(point, term->operands[INDEX_OPERAND]));
    for (int axis = 0; axis < point->expression->space.rank; axis++)
        if (point->expression->space.shape[axis] > 1) add_multiple(&sum, term->access.strides[axis], point->axes[axis]);
    for (const Drift *drift = term->access.drift; drift; drift = drift->outer)
        add_multiple(&sum, drift->elements, drift_name(point->context, drift));
    add_multiple(&sum, term->access.offset, NULL);
    return sum.size ? sum.data : "0";
}

static const char *element_text(const Point *point, const Term *term) {
    const char *name = listing_name(point->listing, term->access.buffer);
    return arena_format(point->context, "%s[%s]", name, index_text(point, term));
}

static const char *number_text(Context *context, Dtype dtype, Scalar number) {
    return dtypes[dtype].is_float ? arena_format(context, "%.7g", number.real)
                                  : arena_format(context, "%" PRId64, number.integer);
}

static const char *sum_name(const Point *point, int64_t which) {
    return point->sum_count > 1 ? arena_format(point->context, "sum%" PRId64, which) : "sum";
}

static const char *operation_text(const Point *point, const Term *term) {
    if (infix_of(term))
        return arena_format(point->context, "%s %s %s", enclosed(point, term->operands[0]), infix_of(term),
                            enclosed(point, term->operands[1]));
    Text call = {.context = point->context};
    text_format(&call, "%s(", term->op == SCALAR_CONVERT ? dtypes[term->dtype].name : scalar_ops[term->op].name);
    for (int i = 0; i < scalar_ops[term->op].arity; i++)
        text_format(&call, "%s%s", i ? ", " : "", text_of(point, term->operands[i]));
    text_format(&call, ")");
    return call.data;
}

/* A store is a line of its own, and the element then stands for its value. */
static const char *store_text(const Point *point, const Term *term) {
    const char *value = text_of(point, term->operands[0]);
    if (term->access.buffer->kind == BUFFER_SCRATCH) return arena_format(point->context, "staged(%s)", value);
    print_line(point, arena_format(point->context, "%s = %s", element_text(point, term), value));
    return element_text(point, term);
}

static const char *term_text(const Point *point, const Term *term) {
    switch (term->kind) {
    case TERM_NUMBER: return number_text(point->context, term->dtype, term->number);
    case TERM_IOTA: return arena_format(point->context, "(%s)", index_text(point, term));
    case TERM_LOAD: return element_text(point, term);
    case TERM_SUM: return sum_name(point, term->number.integer);
    case TERM_APPLY: return operation_text(point, term);
    case TERM_STORE: return store_text(point, term);
    default: return enclosed(point, term->operands[1]);
    }
}

/* Prints the lines that the expression needs, and leaves the text of each term in the point. */
static void print_expression(Point *point, const Expression *expression) {
    point->expression = expression;
    point->texts = NEW_ARRAY(point->context, const char *, expression->count);
    for (int i = 0; i < expression->count; i++) {
        const Term *term = &expression->terms[i];
        point->texts[i] = term_text(point, term);
        if (term_is_leaf(term) || term->kind == TERM_STORE || i == expression->count - 1 ||
            expression_only_reader(expression, term))
            continue;
        const char *name = arena_format(point->context, "v%d", i);
        print_line(point, arena_format(point->context, "%s = %s", name, point->texts[i]));
        point->texts[i] = name;
    }
}

/* One line for the loops over all the axes of `extents` that have more than one element. */
static void open_loops(Point *point, const char *const *names, const Type *space) {
    Text line = {.context = point->context};
    for (int i = 0; i < space->rank; i++) {
        Extent size = type_size(space, i);
        if (space->shape[i] > 1)
            text_format(&line, "%s%s < %s", line.size ? ", " : "for ", names[i],
                        printable(line.context, extent_text(line.context, &size)));
    }
    if (!line.size) return;
    print_line(point, arena_format(point->context, "%s:", line.data));
    point->depth++;
}

static void print_start(const Point *point, int which, Combiner combiner, Dtype dtype) {
    const char *identity = number_text(point->context, dtype, combiner_identity(combiner, dtype));
    print_line(point,
               arena_format(point->context, "%s = %s(%s)", sum_name(point, which), dtypes[dtype].name, identity));
}

static void print_step(const Point *point, int which, Combiner combiner, const char *value) {
    const char *sum = sum_name(point, which), *op = scalar_ops[combiner_op(combiner)].name;
    print_line(point, combiner == COMBINE_ADD ? arena_format(point->context, "%s += %s", sum, value)
                                              : arena_format(point->context, "%s = %s(%s, %s)", sum, op, sum, value));
}

/* A reduction's result follows the inner loops, and a scan's is inside them. */
static void print_reduction(Point *point, const Kernel *kernel) {
    const Reduction *reduction = &kernel->reduction;
    const Type *space = &reduction->source.space;
    Type kept = *space, summed = *space;
    for (int axis = 0; axis < space->rank; axis++) {
        bool is_summed = kernel->kind == KERNEL_SCAN ? axis == 0 : kernel_reduces(kernel, axis);
        (is_summed ? &kept : &summed)->shape[axis] = 1;
    }
    point->sum_count = reduction->sum_count;
    open_loops(point, point->axes, &kept);
    for (int i = 0; i < reduction->sum_count; i++) print_start(point, i, reduction->combiners[i], reduction->dtype);
    Point inner = *point;
    open_loops(&inner, inner.axes, &summed);
    print_expression(&inner, &reduction->source);
    for (int i = 0; i < reduction->sum_count; i++) {
        const Term *value = expression_root(&reduction->source);
        for (int later = reduction->sum_count - 1; later > i; later--) value = value->operands[0];
        print_step(&inner, i, reduction->combiners[i], text_of(&inner, i ? value->operands[1] : value));
    }
    if (kernel->kind == KERNEL_SCAN) point->depth = inner.depth;
}

static void print_rank(Point *point, const Kernel *kernel) {
    const Expression *source = &kernel->reduction.source;
    point->sum_count = 1;
    open_loops(point, point->axes, &kernel->result.space);
    Point row = *point;
    row.axes[1] = "j";
    print_expression(&row, source);
    print_line(point,
               arena_format(point->context, "%s = the j below %" PRId64 " whose %s comes in place %s, from the %s",
                            sum_name(point, 0), source->space.shape[1], text_of(&row, expression_root(source)),
                            point->axes[1], scalar_ops[combiner_op(kernel->reduction.combiners[0])].name));
}

/* Names the source's position along an axis, with a line of its own unless it is the output's. */
static const char *print_input_position(const Point *point, const Kernel *kernel, int axis, const char *tap) {
    const WindowSum *window = &kernel->window;
    const WindowAxis *along = &window->axes[axis];
    if (along->taps == 1 && along->stride == 1 && !kernel_pads(kernel, axis) &&
        (along->outputs > 1 || window->source.space.shape[axis] == 1))
        return point->axes[axis];
    Text line = {.context = point->context};
    add_multiple(&line, along->outputs > 1 ? along->stride : 0, point->axes[axis]);
    add_multiple(&line, along->taps > 1 ? along->dilation : 0, tap);
    add_multiple(&line, -along->before, NULL);
    if (!line.size) text_format(&line, "0");
    if (kernel_pads(kernel, axis)) {
        text_format(&line, "; outside 0 to %" PRId64 " ", window->source.space.shape[axis] - 1);
        if (kernel_weights(kernel))
            text_format(&line, "the source is %s", number_text(point->context, window->dtype, window->padding));
        else
            text_format(&line, "the tap is skipped");
    }
    print_line(point, arena_format(point->context, "j%d = %s", axis, line.data));
    return arena_format(point->context, "j%d", axis);
}

static void print_window(Point *point, const Kernel *kernel, bool reads_panels) {
    const WindowSum *window = &kernel->window;
    point->axes[group_axis(kernel)] = "group";
    point->axes[channel_axis(kernel)] = "column";
    open_loops(point, point->axes, &kernel->result.space);
    print_start(point, 0, window->combiner, window->dtype);

    Point source = *point, weights = {point->listing, point->context, .axes = {"group", "column"}};
    const char **summed = &weights.axes[2];
    Type depth = {.rank = window->rank + 1};
    type_set_extent(point->context, &depth, window->rank, type_extent(&window->source.space, channel_axis(kernel)));
    for (int axis = 0; axis <= window->rank; axis++) {
        summed[axis] = axis < window->rank ? arena_format(point->context, "tap%d", axis) : "channel";
        depth.shape[axis] = axis < window->rank ? window->axes[axis].taps : kernel_channels(kernel);
    }
    open_loops(&source, summed, &depth);
    for (int axis = 0; axis < window->rank; axis++)
        source.axes[axis] = print_input_position(&source, kernel, axis, summed[axis]);
    source.axes[channel_axis(kernel)] = "channel";
    print_expression(&source, &window->source);
    const char *value = enclosed(&source, expression_root(&window->source));
    if (kernel_weights(kernel)) {
        weights.depth = source.depth;
        print_expression(&weights, &window->weights);
        const Term *load = kernel_weights_load(kernel);
        const char *name = listing_name(point->listing, load->access.buffer);
        const char *weight = reads_panels ? arena_format(point->context, "panels(%s)", name) : text_of(&weights, load);
        bool is_scaled = window->column_scale && !reads_panels;
        value = arena_format(point->context, is_scaled ? "%s * scaled(%s)" : "%s * %s", value, weight);
    }
    print_step(&source, 0, window->combiner, value);
}

void listing_loops(const Listing *listing, const Kernel *kernel, bool reads_panels) {
    Point point = {listing, listing->text->context, .depth = 1};
    for (int axis = 0; axis < kernel->result.space.rank; axis++)
        point.axes[axis] = arena_format(point.context, "i%d", axis);
    if (kernel_has_window(kernel))
        print_window(&point, kernel, reads_panels);
    else if (kernel->kind == KERNEL_RANK)
        print_rank(&point, kernel);
    else if (kernel_has_reduction(kernel))
        print_reduction(&point, kernel);
    else
        open_loops(&point, point.axes, &kernel->result.space);
    print_expression(&point, &kernel->result);
}

static void declare_buffers(Listing *listing, const Kernel *kernel) {
    const Expression *expressions[MAX_EXPRESSIONS];
    int count = kernel_expressions(kernel, expressions);
    for (int i = 0; i < count; i++)
        for (const Term *term = expressions[i]->terms; term <= expression_root(expressions[i]); term++)
            if (term->access.buffer)
                listing_declare(listing, term->access.buffer,
                                buffer_name(listing->text->context, term->access.buffer, (int)listing->names.count),
                                kernel);
}

void kernels_print(Text *text, const KernelProgram *program) {
    Listing listing = {text, {.context = text->context}};
    text_format(text, "buffers\n");
    for (int i = 0; i < program->kernel_count; i++) declare_buffers(&listing, &program->kernels[i]);
    for (int i = 0; i < program->kernel_count; i++) {
        const Kernel *kernel = &program->kernels[i];
        text_format(text, "\nkernel %d: %s, from %s\n", i, kernel_kind_name(kernel->kind),
                    node_label(text->context, kernel->node));
        listing_region(&listing, kernel->region);
        listing_loops(&listing, kernel, false);
    }
}
