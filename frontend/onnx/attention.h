/* attention.h - the parts of a transformer's layer, for every operator that is built from them. */
#ifndef AMPC_FRONTEND_ONNX_ATTENTION_H
#define AMPC_FRONTEND_ONNX_ATTENTION_H

#include "frontend/import_attention.h"

/* These turn (batch, sequence, heads * size) into (batch, heads, sequence, size), and back. */
Node *onnx_split_heads(Importer *importer, Node *x, int64_t heads);
Node *onnx_join_heads(Importer *importer, Node *x);

/* Rotates pairs of numbers on x's last axis. The cosines and sines broadcast against x, but have one number for each
 * pair, and so say how much of the axis is rotated. Pair i is (2i, 2i + 1) if `interleaved`, else (i, i + pairs). */
Node *onnx_rotate(Importer *importer, Node *x, Node *cosines, Node *sines, bool interleaved);

#endif
