/* tensor.h - ONNX's element types and stored tensors. */
#ifndef AMPC_FRONTEND_ONNX_TENSOR_H
#define AMPC_FRONTEND_ONNX_TENSOR_H

#include "frontend/import.h"
#include "frontend/onnx/onnx.pb-c.h"

/* The files of external data read so far. Start with {0}. */
typedef struct {
    struct ExternalFile *files;
    int count;
} ExternalData;

/* DTYPE_NONE, after recording the type as unsupported, if we lack it. */
Dtype onnx_dtype(Importer *importer, int64_t data_type);

/* The tensor may be empty. It points into `stored` or into the external file wherever it can. NULL on failure. */
const Tensor *onnx_tensor(Importer *importer, ExternalData *external, const Onnx__Tensor *stored);

/* A graph holds no empty tensor, but exporters use them in shape arithmetic and for inputs left out. So an empty one
 * is a constant that stands outside the graph, and that only some operators accept. */
bool onnx_is_empty(const Type *type);
Node *onnx_empty(Importer *importer, Type type);
Node *onnx_constant(Importer *importer, const Tensor *tensor);

#endif
