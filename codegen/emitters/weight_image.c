/* weight_image.c - lay the image out, write it, and emit the code that checks it.
 * A file names the code that it was made for by a fingerprint of that code. So a file from a later build is accepted
 * exactly when the later build's code is the same, and then the two run as that build would. */
#include "codegen/emitters/weight_image.h"

#include <assert.h>
#include <string.h>

#include "codegen/emit/checksum.h"
#include "codegen/emit/fingerprint.h"
#include "codegen/emitters/statuses.h"
#include "codegen/plan/plan.h"
#include "support/integer.h"

/* The places in the header, which docs/weights-files.md describes. The checksum is of all that follows it. */
enum { CODE_ID_AT = 8, SIGNATURE_BYTES = 16, CHECKSUM_AT = 16, CHECKED_FROM = 20, SIZE_AT = 24, HEADER_SIZE = 64 };

static void write_signature(const WeightImage *image, uint8_t *destination) {
    memcpy(destination, WEIGHTS_FILE_MAGIC, CODE_ID_AT); /* NOLINT(bugprone-not-null-terminated-result) */
    scalar_store(DTYPE_INT64, destination + CODE_ID_AT, (Scalar){.integer = (int64_t)image->code_id});
}

static void write_image(const void *source, uint8_t *destination) {
    const WeightImage *image = source;
    write_weights(image->packed_weights, destination + image->header_bytes);
    for (const StoredTensor *each = image->tensors; each != image->tensors + image->tensor_count; each++)
        tensor_copy(each->tensor, each->tensor->type.dtype, destination + each->offset);
    if (!image->header_bytes) return;
    write_signature(image, destination);
    scalar_store(DTYPE_INT64, destination + SIZE_AT, (Scalar){.integer = image->bytes});
    uint32_t checksum = checksum_of((Bytes){destination + CHECKED_FROM, (size_t)(image->bytes - CHECKED_FROM)});
    scalar_store(DTYPE_UINT32, destination + CHECKSUM_AT, (Scalar){.integer = checksum});
}

static void append_tensor(WeightImage *image, const Tensor *tensor) {
    StoredTensor stored = {tensor, round_up(image->bytes, image->emitter->target->alignment)};
    APPEND(image->emitter->context, image->tensors, image->tensor_count, stored);
    image->bytes = stored.offset + type_bytes(&tensor->type);
}

static void append_self_test(WeightImage *image, const SelfTest *test, const Lowered *lowered) {
    for (int i = 0; i < lowered->input_count; i++) append_tensor(image, test->inputs[i]);
    for (int i = 0; i < lowered->output_count; i++) {
        append_tensor(image, test->least[i]);
        append_tensor(image, test->most[i]);
    }
}

static Value word_at(Emitter *emitter, Value pointer, int64_t offset) {
    return v_load(emitter, v_offset(emitter, pointer, DTYPE_UINT8, offset), DTYPE_INT32, 1, (Lanes){1, 1});
}

static Value words_differ(Emitter *emitter, Value a, Value b) {
    return v_binary(emitter, SCALAR_NOT_EQUAL, DTYPE_INT32, a, b);
}

static Value emit_identify(const WeightImage *image) {
    Emitter *emitter = image->emitter;
    Value function = function_begin(emitter, (Signature){"identify", "p", .returns_int = true, .runs_anywhere = true});
    Value start = function_parameter(emitter, 0);
    return_if(emitter, is_misaligned(emitter, start), RUN_MISALIGNED_WEIGHTS);
    for (int at = 0; at < SIGNATURE_BYTES; at += (int)sizeof(int32_t)) {
        Value found = word_at(emitter, start, at), wanted = word_at(emitter, image->signature, at);
        return_if(emitter, words_differ(emitter, found, wanted), RUN_WRONG_WEIGHTS);
    }
    return_code(emitter, RUN_OK);
    return function;
}

static Value emit_verify(const WeightImage *image) {
    Emitter *emitter = image->emitter;
    Value function = function_begin(emitter, (Signature){"verify", "p", .returns_int = true, .runs_anywhere = true});
    Value start = function_parameter(emitter, 0), checked = v_offset(emitter, start, DTYPE_UINT8, CHECKED_FROM);
    Value found = emit_checksum(emitter, checked, image->bytes - CHECKED_FROM);
    return_if(emitter, words_differ(emitter, found, word_at(emitter, start, CHECKSUM_AT)), RUN_DAMAGED_WEIGHTS);
    return_code(emitter, RUN_OK);
    return function;
}

/* The caller's size_t is a signed index here, so a very large one is negative. */
static void refuse_shorter(Emitter *emitter, Value bytes, int64_t least) {
    EMIT_IF (emitter, is_small, v_index_less(emitter, v_index(emitter, -1), bytes))
        return_if(emitter, v_index_less(emitter, bytes, v_index(emitter, least)), RUN_DAMAGED_WEIGHTS);
}

/* check_weights(file, bytes, &weights) reads nothing past so many bytes. */
static void emit_check(const WeightImage *image) {
    Emitter *emitter = image->emitter;
    function_begin(emitter, (Signature){"check_weights", "pxp", .returns_int = true, .is_entry = true});
    Value file = function_parameter(emitter, 0), bytes = function_parameter(emitter, 1),
          handle = function_parameter(emitter, 2);
    return_if(emitter, is_null(emitter, file), RUN_NULL_POINTER);
    return_if(emitter, is_null(emitter, handle), RUN_NULL_POINTER);
    refuse_shorter(emitter, bytes, SIGNATURE_BYTES);
    return_if_failed(emitter, function_call(emitter, image->identify, &file, 1));
    refuse_shorter(emitter, bytes, image->bytes);
    return_if_failed(emitter, function_call(emitter, image->verify, &file, 1));
    v_store_pointer(emitter, handle, 0, file);
    return_code(emitter, RUN_OK);
}

WeightImage *image_begin(Emitter *emitter, Compiled *compiled) {
    const CodegenOptions *options = emitter->options;
    WeightImage *image = NEW(emitter->context, WeightImage);
    *image = (WeightImage){emitter, compiled->packed_weights, options->interface_for_weights != NULL};
    assert(HEADER_SIZE % emitter->target->alignment == 0);
    image->header_bytes = image->is_apart || options->self_test ? HEADER_SIZE : 0;
    image->bytes = image->header_bytes + compiled->weight_bytes;
    if (options->self_test) append_self_test(image, options->self_test, compiled->plan->scheduled->source->lowered);
    compiled->weight_bytes = image->bytes;

    if (image->header_bytes) image->verify = emit_verify(image);
    if (image->is_apart) {
        const uint8_t blank[SIGNATURE_BYTES] = {0};
        image->signature = module_table(emitter, "signature", (Bytes){blank, sizeof blank}, sizeof(int32_t));
        image->identify = emit_identify(image);
        emit_check(image);
    } else if (image->bytes) {
        image->address = module_weights(emitter, image->bytes, write_image, image);
    }
    return image;
}

void image_finish(WeightImage *image, Compiled *compiled) {
    Emitter *emitter = image->emitter;
    if (!image->is_apart || image->bytes > emitter->target->address_space) return; /* module_finish refuses that */
    compiled->code_id = image->code_id = module_fingerprint(emitter, emitter->options->interface_for_weights);
    uint8_t *file = arena_allocate(emitter->context, (size_t)image->bytes, 1);
    write_image(image, file);
    module_refill_table(emitter, image->signature, (Bytes){file, SIGNATURE_BYTES});
    compiled->weights_file = (Bytes){file, (size_t)image->bytes};
}

Value image_weights(const WeightImage *image, Value start) {
    return v_offset(image->emitter, start, DTYPE_UINT8, image->header_bytes);
}
