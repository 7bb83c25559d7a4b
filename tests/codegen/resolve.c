/* resolve.c - resolves many targets in one process, for cpu_names_test.py:
 *     resolve TRIPLE FEATURE... < CPUS
 * For each CPU it prints a line with those of LLVM's features that the code may use, or "refused". */
#include <stdio.h>

#include "codegen/emit/machine.h"

int main(int count, char **words) {
    char cpu[256];
    while (scanf("%255s", cpu) == 1) {
        Context *context = context_create(NULL);
        const Target *target = target_resolve(context, &(TargetRequest){.triple = words[1], .cpu = cpu});
        Target used = target ? *target : (Target){0};
        used.baseline.features = used.features;
        uint64_t present = target ? machine_features(context, &used, (const char *const *)words + 2, count - 2) : 0;
        for (int i = 2; i < count; i++)
            if (present >> (i - 2) & 1) printf("%s ", words[i]);
        puts(target ? "" : "refused");
        context_destroy(context);
    }
    return 0;
}
