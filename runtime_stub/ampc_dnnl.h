/* ampc_dnnl.h - the glue between an object compiled with --offload dnnl and oneDNN 2 or 3. Only such objects call it.
 * Link with -lampc_dnnl -ldnnl, or compile ampc_dnnl.c as C11 with the application. */
#ifndef AMPC_DNNL_H
#define AMPC_DNNL_H

#include <stdint.h>

enum { AMPC_DNNL_VERSION = 1, AMPC_DNNL_MAX_RANK = 12 /* as in dnnl_dims_t */ };
enum { AMPC_DNNL_OK = 0, AMPC_DNNL_FAILED = 4 };

/* With its axes in oneDNN's order. */
typedef struct {
    int64_t rank; /* 0 if there is no such tensor */
    int64_t is_bfloat16;
    int64_t shape[AMPC_DNNL_MAX_RANK], strides[AMPC_DNNL_MAX_RANK];
    int64_t offset; /* of a constant, in bytes into the model's weights; else -1 */
} AmpcDnnlTensor;

typedef struct {
    int64_t version;
    int64_t is_convolution; /* else a matrix product */
    int64_t has_relu;
    AmpcDnnlTensor source, weights, bias, result;
    int64_t strides[AMPC_DNNL_MAX_RANK], gaps[AMPC_DNNL_MAX_RANK], before[AMPC_DNNL_MAX_RANK],
        after[AMPC_DNNL_MAX_RANK];
} AmpcDnnlLayer;

typedef struct AmpcDnnlModel AmpcDnnlModel;

/* Makes every primitive and reorders its weights, unless *model already has them. */
int ampc_dnnl_init(AmpcDnnlModel **model, const AmpcDnnlLayer *layers, int count, const void *weights);
void ampc_dnnl_release(AmpcDnnlModel **model);

/* `weights` matters only if they are not constant. Threads take turns at each layer. */
void ampc_dnnl_run(AmpcDnnlModel *const *model, int layer, const void *source, const void *weights, void *result);

#endif
