/* unheeded.c - people add --emit to a whole command line, or swap its command, so neither refuses what it has no use
 * for. But a file that is not written, a budget that is not checked or samples that are not measured on must not pass
 * for success. */
#include "driver/unheeded.h"

void warn_of_unheeded(const Build *build, const Command *command) {
    const Options *options = build->options;
    bool is_sized = build->compiled || build->tuning;
    bool is_judged = build->tuning || (options->max_error > 0 && build->stage >= STAGE_CHECK);
    bool has_learnt = build->plan && build->rewrite.integer_weights;
    bool reads_samples =
        command != &compile_command || is_judged || has_learnt || build->comparison || build->codegen.self_test;
    const struct {
        bool applies;
        const char *message;
    } warnings[] = {
        {options->header && !command_gives_object(command, options), "only --emit obj writes a header"},
        {options->weights_out && options->emit > EMIT_LLVM, "only --emit obj, asm and llvm write --weights-out"},
        {options->max_ram && !is_sized, "--max-ram is not checked, since no object is built"},
        {options->max_flash && !is_sized, "--max-flash is not checked, since no object is built"},
        {options->banks.count && !is_sized, "--ram is not checked, since no object is built"},
        {options->max_error > 0 && !is_judged, "--max-error is not checked, since nothing is rounded yet"},
        {options->inputs.count && !reads_samples && build->plan,
         "with a named precision, the error on --input is measured only for --max-error or --report"},
    };
    for (int i = 0; i < COUNT(warnings); i++)
        if (warnings[i].applies) diagnose_warning(build->context, NOWHERE, "%s", warnings[i].message);
}
