/* dnnl.c - describe offloaded kernels in oneDNN's terms, and emit the calls into the glue. */
#include "codegen/emitters/dnnl.h"

#include "codegen/schedules/offload.h"
#include "runtime_stub/ampc_dnnl.h"
#include "support/integer.h"

/* A tensor as oneDNN is told of it. Its axis i is axis axes[i] of the space. */
static AmpcDnnlTensor describe(const Term *term, const Type *space, const int64_t *strides, const int *axes, int rank) {
    const Buffer *buffer = term->access.buffer;
    AmpcDnnlTensor tensor = {rank, buffer->dtype == DTYPE_BFLOAT16,
                             .offset = buffer->kind == BUFFER_WEIGHTS ? buffer->offset : -1};
    for (int i = 0; i < rank; i++) {
        tensor.shape[i] = space->shape[axes[i]];
        tensor.strides[i] = strides[axes[i]];
    }
    return tensor;
}

/* A product's tensor is (group, row, channel), and a convolution's (batch, channel of any group, space...). */
static AmpcDnnlTensor describe_activations(const Kernel *kernel, const Term *term, Type space) {
    Layout layout = offload_layout(kernel);
    int64_t strides[MAX_RANK];
    layout_strides(&space, &layout, strides);
    if (offloads_as_product(kernel)) return describe(term, &space, strides, layout.axes, 3);
    space.shape[channel_axis(kernel)] *= kernel_groups(kernel);
    return describe(term, &space, strides, (int[]){0, channel_axis(kernel), 1, 2, 3}, kernel->window.rank + 1);
}

static AmpcDnnlTensor describe_weights(const Kernel *kernel) {
    const Term *term = kernel_weights_load(kernel);
    const Type *space = &kernel->window.weights.space; /* (group, column, batch, taps..., channel) */
    bool packed = term->access.buffer->kind == BUFFER_WEIGHTS;
    Layout layout = packed ? layout_row_major() : OFFLOAD_COLUMNS_LAST;
    int64_t strides[MAX_RANK];
    layout_strides(space, &layout, strides);
    if (packed) strides[0] = term->access.strides[0];
    if (offloads_as_product(kernel)) return describe(term, space, strides, (int[]){0, 3, 1}, 3);
    int axes[] = {0, 1, space->rank - 1, 3, 4, 5}, skipped = kernel_groups(kernel) == 1;
    return describe(term, space, strides, axes + skipped, space->rank - 1 - skipped);
}

static AmpcDnnlTensor describe_bias(const Kernel *kernel, const Term *term) {
    int64_t groups = kernel_groups(kernel), columns = kernel_columns(kernel);
    bool product = offloads_as_product(kernel);
    Type space = {.shape = {groups, 1, product ? columns : groups * columns}};
    return describe(term, &space, (int64_t[]){columns, columns, 1}, product ? (int[]){0, 1, 2} : (int[]){2},
                    product ? 3 : 1);
}

static AmpcDnnlLayer describe_layer(const Kernel *kernel) {
    AmpcDnnlLayer layer = {
        .version = AMPC_DNNL_VERSION,
        .is_convolution = !offloads_as_product(kernel),
        .source = describe_activations(kernel, expression_root(&kernel->window.source), kernel->window.source.space),
        .weights = describe_weights(kernel),
        .result = describe_activations(kernel, expression_root(&kernel->result), kernel->result.space),
    };
    for (const Term *term = kernel->result.terms; term != expression_root(&kernel->result); term++) {
        if (term->kind == TERM_LOAD) layer.bias = describe_bias(kernel, term);
        layer.has_relu |= term->kind == TERM_APPLY && term->op == SCALAR_MAXIMUM;
    }
    for (int axis = 1; axis < kernel->window.rank; axis++) {
        const WindowAxis *window = &kernel->window.axes[axis];
        layer.strides[axis - 1] = window->stride;
        layer.gaps[axis - 1] = window->dilation - 1;
        layer.before[axis - 1] = window->before;
        layer.after[axis - 1] = maximum(offload_padding_after(kernel, axis), 0);
    }
    return layer;
}

static Value model_address(Emitter *emitter) {
    return module_variable(emitter, "state", v_null(emitter));
}

Value dnnl_model(Emitter *emitter) {
    return v_load_pointer(emitter, model_address(emitter), v_index(emitter, 0));
}

void emit_offload(const Frame *frame) {
    Emitter *emitter = frame->emitter;
    const Kernel *kernel = frame->kernel;
    Value arguments[] = {model_address(emitter), v_int32(emitter, frame->schedule->offload.layer),
                         frame->pointers[expression_root(&kernel->window.source)->access.buffer->port],
                         frame->pointers[kernel_weights_load(kernel)->access.buffer->port],
                         frame->pointers[expression_root(&kernel->result)->access.buffer->port]};
    function_call(emitter, function_import(emitter, (Signature){"ampc_dnnl_run", "pippp"}), arguments,
                  COUNT(arguments));
}

void emit_dnnl_lifecycle(Emitter *emitter, const ScheduledProgram *program, Value weights) {
    AmpcDnnlLayer *layers = NEW_ARRAY(emitter->context, AmpcDnnlLayer, program->offloaded_count);
    for (int i = 0; i < program->kernel_count; i++) {
        const Schedule *schedule = &program->kernels[i].schedule;
        if (schedule->method == METHOD_OFFLOAD)
            layers[schedule->offload.layer] = describe_layer(&program->kernels[i].kernel);
    }
    Bytes table = {(const uint8_t *)layers, (size_t)program->offloaded_count * sizeof *layers};
    Value arguments[] = {model_address(emitter), module_table(emitter, "layers", table, sizeof(int64_t)),
                         v_int32(emitter, program->offloaded_count), weights ? weights : v_null(emitter)};

    function_begin(emitter, (Signature){"init", "", .returns_int = true, .is_entry = true});
    Value initialize = function_import(emitter, (Signature){"ampc_dnnl_init", "ppip", .returns_int = true});
    function_return(emitter, function_call(emitter, initialize, arguments, COUNT(arguments)));

    function_begin(emitter, (Signature){"release", "", .is_entry = true});
    function_call(emitter, function_import(emitter, (Signature){"ampc_dnnl_release", "p"}), arguments, 1);
    function_return(emitter, NULL);
}
