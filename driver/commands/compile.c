/* compile.c - `ampc MODEL -o net.o`, and the other forms that --emit chooses. */
#include "driver/commands/command.h"
#include "ir/print.h"
#include "support/file.h"

/* Other compilers choose what to write by the name. */
static const struct {
    const char *extension, *advice;
} misleading_names[] = {
    {".c", "ampc writes no C but the header"},   {".s", "--emit asm writes assembly"},
    {".ll", "--emit llvm writes LLVM IR"},       {".a", "ar makes a library of it"},
    {".so", "cc -shared makes a library of it"}, {".dylib", "cc -shared makes a library of it"},
    {".dll", "a linker makes a library of it"},
};

static bool check(Context *context, const Options *options) {
    if (!command_gives_object(&compile_command, options)) return true;
    if (!options->output) return diagnose_error(context, NOWHERE, "name the object with -o, as in -o net.o");
    for (int i = 0; i < COUNT(misleading_names); i++)
        if (path_has_extension(options->output, misleading_names[i].extension))
            diagnose_warning(context, NOWHERE, "'%s' will be an object file, despite its name; %s", options->output,
                             misleading_names[i].advice);
    return true;
}

static bool perform(Build *build, Bytes *output) {
    const Options *options = build->options;
    Stage shown = options->emit == EMIT_IR ? STAGE_POLICY : options->emit == EMIT_AMP ? STAGE_CHECK : STAGE_CODE;
    if (!build_until(build, shown)) return false;
    switch (options->emit) {
    case EMIT_IR:
    case EMIT_AMP: *output = graph_print(build->context, build->graph, true); break;
    case EMIT_KERNELS: *output = list_kernels(build->context, build->compiled); break;
    case EMIT_PLAN: *output = list_plan(build->context, build->compiled); break;
    default: *output = build->compiled->code;
    }
    return true;
}

const Command compile_command = {
    {"compile", "MODEL -o net.o", "Write an object and its C stub, net.h"}, check, perform};
