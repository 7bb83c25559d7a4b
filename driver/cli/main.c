/* main.c - the ampc command, which turns its arguments into calls of libampc. It uses only the library's public
 * header. */
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "driver/cli/terminal.h"

/* The arguments that are not options: a command and a model, or just a model, which is then compiled. */
typedef struct {
    const char *words[2];
    int count;
} Operands;

static const AmpcUsage *find_usage(const AmpcUsage *(*table)(int), const char *name) {
    const AmpcUsage *usage;
    for (int i = 0; (usage = table(i)); i++)
        if (strcmp(usage->name, name) == 0) return usage;
    return NULL;
}

/* Takes `--name`, `--name=value`, `--name value`, `-o value` or `-ovalue`, and leaves *words at the last one used. */
static AmpcStatus take_option(Ampc *ampc, char ***words) {
    char *word = **words, *equals = strchr(word, '=');
    const char *name = word + 2, *value = NULL;
    if (word[1] == 'o') {
        name = "output-file";
        if (word[2]) value = word + 2;
    } else if (word[1] != '-') {
        fprintf(stderr, "ampc: error: unknown option '%s'; long options start with two dashes\n", word);
        return AMPC_BAD_USAGE;
    } else if (equals) {
        *equals = '\0';
        value = equals + 1;
    }
    const AmpcUsage *option = find_usage(ampc_option, name);
    const char *next = (*words)[1];
    if (!value && option && option->arguments && next && strncmp(next, "--", 2) != 0) value = *++*words;
    return print_diagnostics(ampc, ampc_set_option(ampc, name, value));
}

/* A first operand with a dot or a slash is no mistyped command, but the model. */
static AmpcStatus take_words(Ampc *ampc, char **words, Operands *operands) {
    for (bool options_ended = false; *words; words++) {
        if (!options_ended && strcmp(*words, "--") == 0) {
            options_ended = true;
        } else if (!options_ended && (*words)[0] == '-' && (*words)[1]) {
            AmpcStatus status = take_option(ampc, &words);
            if (status != AMPC_OK) return status;
        } else if (operands->count == 0 || (operands->count == 1 && !strpbrk(operands->words[0], "./"))) {
            operands->words[operands->count++] = *words;
        } else {
            fprintf(stderr, "ampc: error: only one model can be given, but '%s' follows it\n", *words);
            return AMPC_BAD_USAGE;
        }
    }
    return AMPC_OK;
}

static AmpcStatus obey(Ampc *ampc, char **words) {
    Operands operands = {0};
    AmpcStatus status = take_words(ampc, words, &operands);
    if (status != AMPC_OK) return status;
    bool names_command = operands.count == 2 || (operands.count == 1 && find_usage(ampc_command, operands.words[0]));
    const char *command = names_command ? operands.words[0] : ampc_command(0)->name;
    const char *model = operands.words[names_command];
    if (model && (status = print_diagnostics(ampc, ampc_load_file(ampc, model))) != AMPC_OK) return status;

    int percent_shown = -1;
    bool on_terminal = isatty(STDERR_FILENO);
    if (on_terminal) ampc_on_progress(ampc, print_progress, &percent_shown);
    status = ampc_execute(ampc, command);
    print_progress(&percent_shown, "", 0, 0);
    print_diagnostics(ampc, status);
    bool summarize = on_terminal && strcmp(command, ampc_command(0)->name) == 0;
    const char *summary = summarize ? ampc_result(ampc, AMPC_SUMMARY, NULL) : NULL;
    if (summary) fputs(summary, stderr);
    return status;
}

static bool has_option(char **words, const char *option) {
    for (; *words && strcmp(*words, "--") != 0; words++)
        if (strcmp(*words, option) == 0) return true;
    return false;
}

int main(int word_count, char **words) {
    char **arguments = words + (word_count > 0);
    bool wants_help = has_option(arguments, "--help") || has_option(arguments, "-h") ||
                      (word_count == 2 && strcmp(*arguments, "help") == 0);
    if (wants_help || has_option(arguments, "--version")) {
        if (wants_help)
            print_help();
        else
            printf("ampc %s\n", ampc_version());
        return fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
    }
    signal(SIGXFSZ, SIG_IGN); /* a file over the size limit is then a failed write, with a message */
    Ampc *ampc = ampc_create();
    if (!ampc) {
        fputs("ampc: error: out of memory\n", stderr);
        return AMPC_ERROR;
    }
    AmpcStatus status = obey(ampc, arguments);
    if (status == AMPC_BAD_USAGE) fputs("ampc: note: 'ampc --help' shows the usage\n", stderr);
    ampc_destroy(ampc);
    return status == AMPC_OUT_OF_MEMORY ? AMPC_ERROR : (int)status;
}
