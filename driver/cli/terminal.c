/* terminal.c - help, diagnostics and the progress bar. */
#include "driver/cli/terminal.h"

#include <stdio.h>
#include <string.h>

enum { COMMAND_WIDTH = 46, OPTION_WIDTH = 30, BAR_WIDTH = 30 };

static void finish_row(int printed, int width, const char *help) {
    if (printed >= width) putchar('\n');
    printf("%*s%s\n", printed >= width ? width : width - printed, "", help);
}

void print_help(void) {
    puts("ampc compiles a neural network to an object file that needs no runtime.\n\nUsage:");
    const AmpcUsage *usage;
    for (int i = 0; (usage = ampc_command(i)); i++) {
        int printed = i ? printf("  ampc %s %s", usage->name, usage->arguments) : printf("  ampc %s", usage->arguments);
        finish_row(printed, COMMAND_WIDTH, usage->help);
    }
    puts("\nMODEL is a .onnx or .tflite file, TVMScript or Relay text; - is standard input.\n\nOptions:");
    for (int i = 0; (usage = ampc_option(i)); i++) {
        const char *short_form = strcmp(usage->name, "output-file") == 0 ? "-o, " : "";
        int printed = printf("  %s--%s %s", short_form, usage->name, usage->arguments ? usage->arguments : "");
        finish_row(printed, OPTION_WIDTH, usage->help);
    }
    finish_row(printf("  -h, --help"), OPTION_WIDTH, "Show this help");
    finish_row(printf("  --version"), OPTION_WIDTH, "Show the version");
    puts("\nThe exit status is 1 for a bad model, file, target or budget, and 2 for bad usage.");
}

AmpcStatus print_diagnostics(const Ampc *ampc, AmpcStatus status) {
    const AmpcDiagnostic *diagnostic;
    for (int i = 0; (diagnostic = ampc_diagnostic(ampc, i)); i++) fputs(diagnostic->text, stderr);
    return status;
}

void print_progress(void *user, const char *activity, long long done, long long total) {
    static const char clear_line[] = "\r\033[K", bar[BAR_WIDTH + 1] = "##############################";
    int *shown = user, percent = done < total ? (int)(100 * done / total) : -1;
    if (percent == *shown) return;
    *shown = percent;
    fputs(clear_line, stderr);
    if (percent >= 0)
        fprintf(stderr, "%s [%-*.*s] %lld/%lld", activity, BAR_WIDTH, percent * BAR_WIDTH / 100, bar, done, total);
}
