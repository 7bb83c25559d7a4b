/* metadata.h - the tensors that `metadata[KEY][N]` refers to. */
#ifndef AMPC_FRONTEND_RELAX_METADATA_H
#define AMPC_FRONTEND_RELAX_METADATA_H

#include "frontend/relax/syntax.h"
#include "ir/tensor.h"

typedef struct RelaxMetadata RelaxMetadata;

/* Both return NULL after a diagnostic. A tensor is decoded when it is first asked for. */
RelaxMetadata *relax_read_metadata(Context *context, const Script *script);
const Tensor *relax_metadata_tensor(Context *context, RelaxMetadata *metadata, const char *key, int64_t index, Span at);

#endif
