/* codegen.h - from a typed graph to an object, and the facts about that object. */
#ifndef AMPC_CODEGEN_CODEGEN_H
#define AMPC_CODEGEN_CODEGEN_H

#include "codegen/status.h"
#include "codegen/targets/target.h"
#include "ir/graph.h"

typedef enum { CODE_OBJECT, CODE_ASSEMBLY, CODE_LLVM } CodeFormat;

typedef struct Compiled Compiled;

#define WEIGHTS_FILE_MAGIC "ampcwts1"

enum { JOB_STEP_NUMBER = 1 }; /* see generic_entry */

/* What ends the second name of an entry point; see emit/stamp.h. */
#define STAMP_FORMAT "_for_header_%08x"

/* One of the separate kinds of RAM that hold the workspace between them. */
typedef struct {
    const char *name;
    int64_t bytes;
} Bank;

enum { MOST_BANKS = 8 };

/* What PREFIX_self_test runs, and what must come of it. The tensors are dense, at the lengths. */
typedef struct {
    const Tensor **inputs;
    const Tensor **least, **most; /* of each output's elements; a NaN in the first lets anything pass */
    int64_t lengths[MOST_LENGTHS];
    int calls; /* after a reset, each with the same inputs; the outputs are those of the last */
} SelfTest;

typedef struct {
    const Target *target; /* with any fallbacks, each of which gets a variant of the code */
    const char *prefix;
    CodeFormat format;
    int threads; /* 0, or the workers that PREFIX_run_parallel is split for */
    bool reproducible;
    bool offload;               /* to oneDNN */
    bool direct_convolution;    /* no Winograd */
    int64_t winograd_threshold; /* Winograd only where it saves more cycles than this */
    bool no_folds;              /* scales stay out of the weights, and additions stay apart */
    bool imitates_float16_sums; /* the code stands in for that of a target which has them */
    int64_t max_ram, max_flash; /* 0 for no limit */
    bool rescales_in_float;     /* as hosted code does without --reproducible; for code that stands in for such */

    const Bank *banks; /* the fastest first; without any, the workspace is one block */
    int bank_count;
    int64_t step_work;           /* 0, or the most operations (schedules/work.h) that one call of PREFIX_step does */
    bool hooks;                  /* each call of a kernel is announced to two functions of the application's */
    const SelfTest *self_test;   /* or NULL */
    const char *weights_section; /* NULL for the usual one */

    /* If set, the weights go to Compiled.weights_file, and the caller passes them in. This text says all that the
     * caller assumes of the tensors, since a file must not be accepted by a program that assumes otherwise. */
    const char *interface_for_weights;

    /* Checks the result of each stage, in time that grows with the tensors. It is for tests. */
    bool verify;

    /* Also emits `int PREFIX_call(void *const *pointers, parallel_for, void *pool)`, for callers that learn the
     * interface at run time. The pointers are the inputs, the outputs, the workspace and any state, and after them
     * come any lengths, as intptr_t. parallel_for may be NULL, and is otherwise called each time that a step runs.
     * Its task's argument is an array of intptr_t, which at JOB_STEP_NUMBER says which of Compiled.steps that is. */
    bool generic_entry;

    /* If set, the weights are written to the context's memory, where the caller may change them, and their address is
     * left here. The object then has none, and serves only in this process. */
    uint8_t **weights_in_memory;

    /* The back end's own, while it schedules a fallback: the weights that the better variants have packed. */
    const struct PackedWeights *stored_weights;

    /* Optional: gives the hash of the header that will go with these facts. */
    struct {
        unsigned (*compute)(const void *user, const Compiled *facts);
        const void *user;
    } stamp;
} CodegenOptions;

/* One call of a kernel. In a loop it stands for all turns, and its multiply-adds are those of all if their number is
 * fixed. With a run-time length they are those of the bound. */
typedef struct {
    const char *description; /* its kind, shape and schedule */
    const Node *node;        /* the operator that does most of its work */
    int64_t macs;
    bool winograd;

    /* Of one run, so of one turn of any loop: the multiply-adds that its method needs, and the bytes that it touches.
     */
    int64_t products, activation_bytes, weight_bytes;
    int instruction; /* the row of multiply_adds that makes those products */
    int workers;
    int kernel; /* the number that the hooks are given */
} StepFacts;

/* One tenant of the workspace, from its first step to its last. */
typedef struct {
    const Node *node; /* the operator that writes it */
    const char *role; /* "tensor", "lines" or "scratch" */
    int64_t offset, bytes;
    int first_step, last_step;
    int bank;
    Dtype dtype;
} BufferFacts;

/* The offsets of buffers count through all the banks, as if those lay end to end. */
typedef struct {
    int64_t offset, bytes;
    double accesses; /* about how many elements a run loads and stores there */
} BankFacts;

/* One packed constant. */
typedef struct {
    const Node *node;     /* the first operator to read it */
    const Node *constant; /* the graph's node that it came from: an operator, if the back end computed it */
    Dtype dtype;
    int64_t elements;      /* of the model's, so without padding */
    int64_t offset, bytes; /* within the object's weights */
} WeightFacts;

/* The sizes are those of the whole object, and so are the weights. The steps and the buffers are its best variant's. */
struct Compiled {
    Bytes code; /* in the format asked for */
    int64_t workspace_bytes, state_bytes, stack_bytes, io_bytes, weight_bytes, code_bytes, macs;
    const struct Plan *plan; /* from which the code was emitted; it leads to the earlier stages */
    StepFacts *steps;
    BufferFacts *buffers;
    WeightFacts *weights;
    const void *packed_weights; /* for rewrite_weights */
    int step_count, buffer_count, weight_count;
    int busiest_step; /* during which the most bytes of the workspace are in use */
    BankFacts banks[MOST_BANKS];
    const Node **kernels; /* the operator of each, by StepFacts.kernel, through all the variants */
    int kernel_count;
    int first_kernel;   /* of a variant */
    int job_pointers;   /* the size of what PREFIX_step works on */
    Bytes weights_file; /* empty if the weights are in the object */
    uint64_t code_id;   /* that the file names */
    /* What is known of each variant before there is code, in the order of the targets. There is at least one. */
    Compiled *variants;
    int variant_count;
};

static inline int64_t ram_bytes(const Compiled *compiled) {
    return compiled->workspace_bytes + compiled->stack_bytes + compiled->io_bytes;
}

static inline int64_t flash_bytes(const Compiled *compiled) {
    return compiled->code_bytes + compiled->weight_bytes;
}

/* Takes the graph after the rewrite. NULL after a diagnostic, as when a budget cannot be met. */
Compiled *generate_code(Context *context, const Graph *graph, const CodegenOptions *options);

/* An object with one function, `void peak_loop(void *memory, intptr_t count)`, which may change the first few kilobytes
 * of that memory. Given a row of multiply_adds, it makes `count` times Compiled.macs products as fast as they can be
 * made. Given PEAK_OF_READING it reads `count` bytes, a whole number of kilobytes. NULL after a diagnostic. */
enum { PEAK_OF_READING = -1 };
Compiled *generate_peak_loop(Context *context, const Target *target, int instruction);

/* An object with one function, `int adapter_call(void *const *pointers, parallel_for, void *pool)`. It returns what the
 * undefined `adapter_callee` does for pointers[order[0]] to pointers[order[count - 1]], and then, if `passes_pool`, its
 * own last two arguments. NULL after a diagnostic. */
Compiled *generate_adapter(Context *context, const Target *target, const int *order, int count, bool passes_pool);

/* Text for people: what is computed; and how, when and where. */
Bytes list_kernels(Context *context, const Compiled *compiled);
Bytes list_plan(Context *context, const Compiled *compiled);

/* Packs one of the weights again from its constant's present data, into those of CodegenOptions.weights_in_memory. */
void rewrite_weights(const Compiled *compiled, int number, uint8_t *weights);

#endif
