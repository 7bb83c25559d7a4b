/* lengths.h - import the nodes that meet a run-time length (ir/extent.h). */
#ifndef AMPC_FRONTEND_ONNX_LENGTHS_H
#define AMPC_FRONTEND_ONNX_LENGTHS_H

#include "frontend/import_lengths.h"
#include "frontend/onnx/operator.h"

/* Stands in for the row's own function, in a model that has lengths. */
Node *onnx_build_with_lengths(Importer *importer, const OnnxCall *call);

/* What a window with a stride of 1 meets along a run-time length. The axis becomes two: the taps, then the windows. */
Node *onnx_gather_taps(Importer *importer, Node *x, int axis, int64_t taps, int64_t dilation);

#endif
