/* lengths.h - import the nodes that meet a run-time length (ir/extent.h). */
#ifndef AMPC_FRONTEND_ONNX_LENGTHS_H
#define AMPC_FRONTEND_ONNX_LENGTHS_H

#include "frontend/import_lengths.h"
#include "frontend/onnx/operator.h"

/* Stands in for the row's own function, in a model that has lengths. */
Node *onnx_build_with_lengths(Importer *importer, const OnnxCall *call);

/* Call this once the call is built. An empty tensor has only the bounds in its shape, so nothing with elements may be
 * made from one alone. False if that is what happened. */
bool onnx_follow_empties(Importer *importer, const OnnxCall *call);

#endif
