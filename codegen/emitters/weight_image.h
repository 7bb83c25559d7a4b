/* weight_image.h - the block of data that holds the weights, in the object or in a file of its own.
 * Usually it is the packed weights and nothing else. If it is a file, or a self-test must vouch for it, they follow a
 * header with a checksum. A self-test's tensors come last: they change with the weights, and the code must not. */
#ifndef AMPC_CODEGEN_EMITTERS_WEIGHT_IMAGE_H
#define AMPC_CODEGEN_EMITTERS_WEIGHT_IMAGE_H

#include "codegen/emit/vector.h"

typedef struct {
    const Tensor *tensor;
    int64_t offset;
} StoredTensor;

typedef struct {
    Emitter *emitter;
    const void *packed_weights;
    bool is_apart;
    int64_t header_bytes, bytes;
    StoredTensor *tensors; /* a self-test's inputs, and then the least and the most of each output in turn */
    int tensor_count;
    uint64_t code_id;

    Value address;   /* NULL if it lies apart, or is empty */
    Value signature; /* of one that lies apart: a table with the bytes that it must start with */
    /* Both are `int (const void *image)`, and give a status. The first tests the alignment and the signature of an
     * image that lies apart, and the second the checksum of one that has a header. */
    Value identify, verify;
} WeightImage;

/* Call it before any variant is emitted. Sets weight_bytes, and emits PREFIX_check_weights if they lie apart. */
WeightImage *image_begin(Emitter *emitter, Compiled *compiled);

/* Call it after all the code. Sets weights_file and code_id. */
void image_finish(WeightImage *image, Compiled *compiled);

Value image_weights(const WeightImage *image, Value start); /* where the packed weights are */

#endif
