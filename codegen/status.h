/* status.h - what the entry points of generated code return. The stub gives each value a name with the prefix. */
#ifndef AMPC_CODEGEN_STATUS_H
#define AMPC_CODEGEN_STATUS_H

enum {
    RUN_OK,
    RUN_NULL_POINTER,
    RUN_MISALIGNED_WORKSPACE,
    RUN_NOT_INITIALIZED,
    RUN_UNSUPPORTED_CPU = 5, /* 4 is net_init's */
    RUN_BAD_INDEX,
    RUN_BAD_LENGTH,
    RUN_MISALIGNED_STATE,
    RUN_AMX_REFUSED,
    RUN_PENDING,
    RUN_NO_JOB,
    RUN_PARTIAL_STATE,
    RUN_MISALIGNED_WEIGHTS,
    RUN_WRONG_WEIGHTS,
    RUN_DAMAGED_WEIGHTS,
    RUN_WRONG_RESULT
};

#endif
