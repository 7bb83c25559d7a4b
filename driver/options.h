/* options.h - what the user asked for. An option is a field here and a row in options.c. */
#ifndef AMPC_DRIVER_OPTIONS_H
#define AMPC_DRIVER_OPTIONS_H

#include "codegen/codegen.h"
#include "driver/ampc.h"
#include "frontend/bindings.h"

typedef struct {
    const char **items;
    int count;
} Strings;

typedef struct {
    ShapeBinding *items;
    int count;
} Shapes;

typedef struct {
    Length *items;
    int count;
} LengthBounds;

typedef struct {
    ValueBinding *items;
    int count;
} Settings;

typedef struct {
    Bank *items;
    int count;
} Banks;

/* An option that takes one of several words is stored as that word's position in its row of options.c, counted from 1.
 * It is 0 if the option was not given. */
enum { EMIT_OBJECT = 1, EMIT_ASSEMBLY, EMIT_LLVM, EMIT_IR, EMIT_AMP, EMIT_KERNELS, EMIT_PLAN };
enum { PRECISION_AUTO = 1, PRECISION_BFLOAT16, PRECISION_FLOAT16, PRECISION_FLOAT32, PRECISION_INT8 };
enum { CONVOLUTION_AUTO = 1, CONVOLUTION_DIRECT };

/* Zero and NULL stand for what was not given. */
typedef struct {
    const char *model;
    Strings weights, inputs;
    Shapes shapes;
    Strings states, selected;
    LengthBounds bounds;
    Settings settings;
    const char *signature;

    int precision, out_dtype, weight_bits;
    bool weights_only, narrow_io;
    const char *policy;

    const char *triple, *cpu, *features, *float_abi, *imitate;
    int threads, convolution, offload;
    bool reproducible;
    int64_t max_ram, max_flash;
    double max_error;

    Banks banks;
    const char *weights_section, *weights_out;
    int64_t step_work;
    bool hooks, self_test;

    const char *output, *header, *name, *report, *depfile;
    int emit, repeats;
    bool json;

    bool keeps_interface; /* set by the command: see Bindings */
    uint64_t given;       /* a bit for each row */
    AmpcProgress progress;
    void *progress_user;
} Options;

bool options_set(Context *context, Options *options, const char *name, const char *value);

/* Refuses options that contradict each other, or that mean nothing to this command. */
bool options_check(Context *context, const Options *options, const char *command);

#endif
