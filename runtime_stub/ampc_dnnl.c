/* ampc_dnnl.c - run a model's offloaded layers in oneDNN. Whatever can fail happens in ampc_dnnl_init. */
#include "ampc_dnnl.h"

#include <dnnl.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>

enum { SOURCE, WEIGHTS, RESULT, SCRATCH, BIAS, ROLE_COUNT };

typedef struct {
    const AmpcDnnlLayer *description;
    dnnl_primitive_t primitive;
    dnnl_exec_arg_t arguments[ROLE_COUNT];
} Layer;

struct AmpcDnnlModel {
    dnnl_engine_t engine;
    dnnl_stream_t stream;
    pthread_mutex_t mutex; /* a stream and its memories serve one call at a time */
    const uint8_t *weights;
    void *scratch;
    size_t scratch_bytes;
    int count;
    Layer layers[];
};

/* oneDNN 2 describes memory with a struct, and 3 with a handle. Either is made by describe() and freed by forget().
 * Without strides, oneDNN chooses the layout. */
#if DNNL_VERSION_MAJOR >= 3
typedef const_dnnl_memory_desc_t Layout;

static Layout layout_of(const dnnl_memory_desc_t *memory) {
    return *memory;
}

static dnnl_status_t describe(dnnl_memory_desc_t *memory, const AmpcDnnlTensor *tensor, bool with_strides) {
    dnnl_data_type_t type = tensor->is_bfloat16 ? dnnl_bf16 : dnnl_f32;
    return with_strides
               ? dnnl_memory_desc_create_with_strides(memory, (int)tensor->rank, tensor->shape, type, tensor->strides)
               : dnnl_memory_desc_create_with_tag(memory, (int)tensor->rank, tensor->shape, type, dnnl_format_tag_any);
}

static void forget(const dnnl_memory_desc_t *memory) {
    if (*memory) dnnl_memory_desc_destroy(*memory);
}

static dnnl_status_t choose(dnnl_primitive_desc_t *chosen, dnnl_engine_t engine, const AmpcDnnlLayer *layer,
                            const dnnl_memory_desc_t *memories, const_dnnl_primitive_attr_t attributes) {
    Layout source = memories[SOURCE], weights = memories[WEIGHTS], bias = memories[BIAS], result = memories[RESULT];
    if (!layer->is_convolution)
        return dnnl_matmul_primitive_desc_create(chosen, engine, source, weights, bias, result, attributes);
    return dnnl_convolution_forward_primitive_desc_create(
        chosen, engine, dnnl_forward_inference, dnnl_convolution_direct, source, weights, bias, result, layer->strides,
        layer->gaps, layer->before, layer->after, attributes);
}
#else
typedef const dnnl_memory_desc_t *Layout;

static Layout layout_of(const dnnl_memory_desc_t *memory) {
    return memory;
}

static dnnl_status_t describe(dnnl_memory_desc_t *memory, const AmpcDnnlTensor *tensor, bool with_strides) {
    dnnl_data_type_t type = tensor->is_bfloat16 ? dnnl_bf16 : dnnl_f32;
    return with_strides
               ? dnnl_memory_desc_init_by_strides(memory, (int)tensor->rank, tensor->shape, type, tensor->strides)
               : dnnl_memory_desc_init_by_tag(memory, (int)tensor->rank, tensor->shape, type, dnnl_format_tag_any);
}

static void forget(const dnnl_memory_desc_t *memory) {
    (void)memory;
}

static dnnl_status_t choose(dnnl_primitive_desc_t *chosen, dnnl_engine_t engine, const AmpcDnnlLayer *layer,
                            const dnnl_memory_desc_t *memories, const_dnnl_primitive_attr_t attributes) {
    Layout source = &memories[SOURCE], weights = &memories[WEIGHTS], bias = &memories[BIAS], result = &memories[RESULT];
    union {
        dnnl_convolution_desc_t convolution;
        dnnl_matmul_desc_t product;
    } operation;
    dnnl_status_t status = layer->is_convolution
                               ? dnnl_dilated_convolution_forward_desc_init(
                                     &operation.convolution, dnnl_forward_inference, dnnl_convolution_direct, source,
                                     weights, bias, result, layer->strides, layer->gaps, layer->before, layer->after)
                               : dnnl_matmul_desc_init(&operation.product, source, weights, bias, result);
    return status ? status : dnnl_primitive_desc_create(chosen, &operation, attributes, engine, NULL);
}
#endif

static dnnl_primitive_desc_t choose_implementation(const AmpcDnnlModel *model, const AmpcDnnlLayer *layer) {
    dnnl_memory_desc_t memories[ROLE_COUNT] = {0};
    dnnl_primitive_attr_t attributes = NULL;
    dnnl_primitive_desc_t chosen = NULL;
    bool failed = describe(&memories[SOURCE], &layer->source, true) ||
                  describe(&memories[WEIGHTS], &layer->weights, layer->weights.offset < 0) ||
                  describe(&memories[BIAS], &layer->bias, true) || describe(&memories[RESULT], &layer->result, true) ||
                  dnnl_primitive_attr_create(&attributes) ||
                  dnnl_primitive_attr_set_scratchpad_mode(attributes, dnnl_scratchpad_mode_user) ||
                  choose(&chosen, model->engine, layer, memories, attributes);
    dnnl_primitive_attr_destroy(attributes);
    for (int role = 0; role < ROLE_COUNT; role++) forget(&memories[role]);
    return failed ? NULL : chosen;
}

static bool reorder_weights(const AmpcDnnlModel *model, const Layer *layer, Layout wanted) {
    const AmpcDnnlTensor *weights = &layer->description->weights;
    dnnl_memory_desc_t stored = {0};
    dnnl_exec_arg_t arguments[] = {{DNNL_ARG_FROM, NULL}, {DNNL_ARG_TO, layer->arguments[WEIGHTS].memory}};
    dnnl_primitive_desc_t chosen = NULL;
    dnnl_primitive_t reorder = NULL;
    void *data = (void *)(model->weights + weights->offset);
    bool failed =
        describe(&stored, weights, true) ||
        dnnl_memory_create(&arguments[0].memory, layout_of(&stored), model->engine, data) ||
        dnnl_reorder_primitive_desc_create(&chosen, layout_of(&stored), model->engine, wanted, model->engine, NULL) ||
        dnnl_primitive_create(&reorder, chosen) || dnnl_primitive_execute(reorder, model->stream, 2, arguments) ||
        dnnl_stream_wait(model->stream);
    dnnl_primitive_destroy(reorder);
    dnnl_primitive_desc_destroy(chosen);
    dnnl_memory_destroy(arguments[0].memory);
    forget(&stored);
    return !failed;
}

static bool create_memories(AmpcDnnlModel *model, Layer *layer, const_dnnl_primitive_desc_t chosen) {
    static const int names[ROLE_COUNT] = {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST, DNNL_ARG_SCRATCHPAD,
                                          DNNL_ARG_BIAS};
    const AmpcDnnlLayer *description = layer->description;
    bool constant = description->weights.offset >= 0;
    void *places[ROLE_COUNT] = {0};
    if (constant) places[WEIGHTS] = DNNL_MEMORY_ALLOCATE; /* NOLINT(performance-no-int-to-ptr) */
    if (description->bias.rank) places[BIAS] = (void *)(model->weights + description->bias.offset);
    for (int role = 0; role < ROLE_COUNT; role++) {
        Layout memory = dnnl_primitive_desc_query_md(chosen, dnnl_query_exec_arg_md, names[role]);
        layer->arguments[role].arg = names[role];
        if (dnnl_memory_create(&layer->arguments[role].memory, memory, model->engine, places[role])) return false;
        if (role == WEIGHTS && constant && !reorder_weights(model, layer, memory)) return false;
        size_t bytes = dnnl_memory_desc_get_size(memory);
        if (role == SCRATCH && bytes > model->scratch_bytes) model->scratch_bytes = bytes;
    }
    return true;
}

static bool create_layers(AmpcDnnlModel *model, const AmpcDnnlLayer *layers) {
    enum { PAGE = 4096 };
    if (dnnl_engine_create(&model->engine, dnnl_cpu, 0) ||
        dnnl_stream_create(&model->stream, model->engine, dnnl_stream_default_flags))
        return false;
    for (int i = 0; i < model->count; i++) {
        Layer *layer = &model->layers[i];
        layer->description = &layers[i];
        dnnl_primitive_desc_t chosen =
            layers[i].version == AMPC_DNNL_VERSION ? choose_implementation(model, &layers[i]) : NULL;
        bool made =
            chosen && !dnnl_primitive_create(&layer->primitive, chosen) && create_memories(model, layer, chosen);
        dnnl_primitive_desc_destroy(chosen);
        if (!made) return false;
    }
    model->scratch = aligned_alloc(PAGE, (model->scratch_bytes / PAGE + 1) * PAGE);
    return model->scratch != NULL;
}

int ampc_dnnl_init(AmpcDnnlModel **model, const AmpcDnnlLayer *layers, int count, const void *weights) {
    if (*model) return AMPC_DNNL_OK;
    *model = calloc(1, sizeof **model + (size_t)count * sizeof(Layer));
    if (!*model) return AMPC_DNNL_FAILED;
    **model = (AmpcDnnlModel){.mutex = PTHREAD_MUTEX_INITIALIZER, .weights = weights, .count = count};
    if (create_layers(*model, layers)) return AMPC_DNNL_OK;
    ampc_dnnl_release(model);
    return AMPC_DNNL_FAILED;
}

void ampc_dnnl_release(AmpcDnnlModel **model) {
    if (!*model) return;
    for (Layer *layer = (*model)->layers; layer < (*model)->layers + (*model)->count; layer++) {
        for (int role = 0; role < ROLE_COUNT; role++) dnnl_memory_destroy(layer->arguments[role].memory);
        dnnl_primitive_destroy(layer->primitive);
    }
    dnnl_stream_destroy((*model)->stream);
    dnnl_engine_destroy((*model)->engine);
    pthread_mutex_destroy(&(*model)->mutex);
    free((*model)->scratch);
    free(*model);
    *model = NULL;
}

/* A run of fixed length is what compilers vectorise at -O2. */
enum { RUN = 32 };

static inline void rectify_floats(float *values, int64_t count) {
    for (int64_t i = 0; i < count; i++) values[i] = values[i] < 0 ? 0 : values[i];
}

/* As signed integers, the negative numbers lie at or below minus infinity, and the NaNs above it. */
static inline void rectify_bfloat16(int16_t *values, int64_t count) {
    enum { MINUS_INFINITY = -0x80 };
    for (int64_t i = 0; i < count; i++) values[i] = (int16_t)(values[i] <= MINUS_INFINITY ? 0 : values[i]);
}

/* oneDNN's own ReLU would turn a NaN into 0. The tensor is dense. */
static void rectify(const AmpcDnnlTensor *tensor, void *values) {
    int64_t count = 1, done = 0;
    for (int axis = 0; axis < tensor->rank; axis++) count *= tensor->shape[axis];
    if (tensor->is_bfloat16) {
        for (; done + RUN <= count; done += RUN) rectify_bfloat16((int16_t *)values + done, RUN);
        rectify_bfloat16((int16_t *)values + done, count - done);
    } else {
        for (; done + RUN <= count; done += RUN) rectify_floats((float *)values + done, RUN);
        rectify_floats((float *)values + done, count - done);
    }
}

void ampc_dnnl_run(AmpcDnnlModel *const *model, int layer, const void *source, const void *weights, void *result) {
    const Layer *chosen = &(*model)->layers[layer];
    const dnnl_exec_arg_t *arguments = chosen->arguments;
    pthread_mutex_lock(&(*model)->mutex);
    dnnl_memory_set_data_handle(arguments[SOURCE].memory, (void *)source);
    dnnl_memory_set_data_handle(arguments[RESULT].memory, result);
    dnnl_memory_set_data_handle(arguments[SCRATCH].memory, (*model)->scratch);
    if (chosen->description->weights.offset < 0)
        dnnl_memory_set_data_handle(arguments[WEIGHTS].memory, (void *)weights);
    int count = chosen->description->bias.rank ? ROLE_COUNT : BIAS;
    /* Only a fault in the library is left to fail here, and going on would give a wrong result. */
    if (dnnl_primitive_execute(chosen->primitive, (*model)->stream, count, arguments) ||
        dnnl_stream_wait((*model)->stream))
        abort();
    pthread_mutex_unlock(&(*model)->mutex);
    if (chosen->description->has_relu) rectify(&chosen->description->result, result);
}
