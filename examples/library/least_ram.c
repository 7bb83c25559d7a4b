/* least_ram.c - use libampc: find the least RAM in which a model runs on a Cortex-M4, to a kilobyte.
 *     cc least_ram.c $(pkg-config --cflags --libs ampc) -o least_ram && ./least_ram MODEL [WEIGHTS] */
#include <ampc.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_KILOBYTES = 1024 };

static AmpcStatus compile_within(Ampc *ampc, int kilobytes) {
    char size[16];
    snprintf(size, sizeof size, "%dK", kilobytes);
    AmpcStatus status = ampc_set_option(ampc, "max-ram", size);
    return status == AMPC_OK ? ampc_compile(ampc) : status;
}

static AmpcStatus compile_smallest(Ampc *ampc, const char *model, const char *weights) {
    AmpcStatus status = ampc_load_file(ampc, model);
    if (status == AMPC_OK && weights) status = ampc_set_option(ampc, "weights", weights);
    if (status == AMPC_OK) status = ampc_set_option(ampc, "cpu", "cortex-m4");
    if (status == AMPC_OK) status = ampc_set_option(ampc, "precision", "fp16");
    if (status == AMPC_OK) status = compile_within(ampc, MOST_KILOBYTES);
    if (status != AMPC_OK) return status;

    int too_few = 0, enough = MOST_KILOBYTES;
    while (enough - too_few > 1) {
        int middle = (too_few + enough) / 2;
        *(compile_within(ampc, middle) == AMPC_OK ? &enough : &too_few) = middle;
    }
    return compile_within(ampc, enough);
}

int main(int argument_count, char **arguments) {
    if (argument_count < 2) {
        fputs("usage: least_ram MODEL [WEIGHTS]\n", stderr);
        return EXIT_FAILURE;
    }
    Ampc *ampc = ampc_create();
    if (!ampc) return EXIT_FAILURE;
    AmpcStatus status = compile_smallest(ampc, arguments[1], arguments[2]);

    const AmpcDiagnostic *diagnostic;
    for (int i = 0; (diagnostic = ampc_diagnostic(ampc, i)); i++) fputs(diagnostic->text, stderr);
    size_t object_bytes;
    const char *summary = ampc_result(ampc, AMPC_SUMMARY, NULL);
    if (summary && ampc_result(ampc, AMPC_OUTPUT, &object_bytes))
        printf("%sThe object has %zu bytes.\n", summary, object_bytes);
    ampc_destroy(ampc);
    return status == AMPC_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
