/* tune.c - `ampc tune`: write the policy that meets --max-error with the most bytes in 16 bits. */
#include "driver/accuracy.h"
#include "driver/commands/command.h"

static bool check(Context *context, const Options *options) {
    return options->max_error > 0 || diagnose_error(context, NOWHERE, "tune needs a bound, as in --max-error 0.005");
}

static bool perform(Build *build, Bytes *output) {
    const Tuning *tuning = build_until(build, STAGE_FOLD) ? accuracy_tune(build) : NULL;
    if (!tuning) return false;
    int64_t percent = tuning->weights ? 100 * tuning->narrow_weights / tuning->weights : 0;
    diagnose_note(build->context, NOWHERE,
                  "%s: error %.3g with %d operator%s widened and %d%% of the weights in 16 bits",
                  precision_name(tuning->policy->precision), tuning->error, tuning->widened_calls,
                  tuning->widened_calls == 1 ? "" : "s", (int)percent);
    *output = policy_print(build->context, tuning->policy);
    return true;
}

const Command tune_command = {
    {"tune", "MODEL --input FILE --max-error E", "Find a policy that meets E, and write it to -o"}, check, perform};
