/* command.c - the table of commands. */
#include "driver/commands/command.h"

#include <string.h>

static const Command *const commands[] = {&compile_command, &run_command, &bench_command, &compare_command,
                                          &tune_command};

const AmpcUsage *ampc_command(int index) {
    return index >= 0 && index < COUNT(commands) ? &commands[index]->usage : NULL;
}

const Command *command_named(Context *context, const char *name) {
    Suggestion suggestion = {.wrong = name};
    for (int i = 0; i < COUNT(commands); i++) {
        if (strcmp(commands[i]->usage.name, name) == 0) return commands[i];
        suggestion_offer(&suggestion, commands[i]->usage.name);
    }
    if (suggestion.best)
        diagnose_error(context, NOWHERE, "unknown command '%s'; did you mean '%s'?", name, suggestion.best);
    else
        diagnose_error(context, NOWHERE, "'%s' is not a command, and only one model can be given", name);
    return NULL;
}

bool command_gives_object(const Command *command, const Options *options) {
    return command == &compile_command && options->emit <= EMIT_OBJECT;
}
