/* manual_page.c - copy the man page from standard input, filling in libampc's tables of commands and options. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "driver/ampc.h"

static const struct {
    const char *marker, *lead;
    const AmpcUsage *(*row)(int index);
} tables[] = {{".\\\" commands\n", "", ampc_command}, {".\\\" options\n", "--", ampc_option}};

static void print_text(const char *font, const char *text) {
    printf("\\f%s", font);
    for (; *text; text++) {
        if (*text == '-') putchar('\\'); /* a minus sign, which can be pasted into a shell */
        putchar(*text);
    }
}

static void print_row(const char *lead, const AmpcUsage *usage) {
    puts(".TP");
    print_text("B", lead);
    print_text("B", usage->name);
    putchar(' ');
    print_text("R", usage->arguments ? usage->arguments : "");
    putchar('\n');
    print_text("R", usage->help);
    putchar('\n');
}

int main(void) {
    for (char line[BUFSIZ]; fgets(line, sizeof line, stdin);) {
        fputs(line, stdout);
        for (size_t table = 0; table < sizeof tables / sizeof *tables; table++) {
            if (strcmp(line, tables[table].marker) != 0) continue;
            for (int i = 0; tables[table].row(i); i++) print_row(tables[table].lead, tables[table].row(i));
        }
    }
    return fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
