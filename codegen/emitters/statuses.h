/* statuses.h - tests of arguments, and returns from a function that gives one of the codes of codegen/status.h. */
#ifndef AMPC_CODEGEN_EMITTERS_STATUSES_H
#define AMPC_CODEGEN_EMITTERS_STATUSES_H

#include "codegen/emit/vector.h"

static inline Value is_null(Emitter *emitter, Value pointer) {
    return v_index_equal(emitter, v_address(emitter, pointer), v_index(emitter, 0));
}

/* For the workspace, the state or the weights. */
static inline Value is_misaligned(Emitter *emitter, Value pointer) {
    Value excess = v_index_remainder(emitter, v_address(emitter, pointer), emitter->target->alignment);
    return v_index_less(emitter, v_index(emitter, 0), excess);
}

static inline void return_code(Emitter *emitter, int code) {
    function_return(emitter, v_int32(emitter, code));
}

static inline void return_if(Emitter *emitter, Value condition, int code) {
    EMIT_IF (emitter, holds, condition) return_code(emitter, code);
}

/* `status` is an int. */
static inline void return_if_failed(Emitter *emitter, Value status) {
    EMIT_IF (emitter, failed, v_index_less(emitter, v_index(emitter, RUN_OK), v_index_from(emitter, status)))
        function_return(emitter, status);
}

#endif
