/* main.c - libFuzzer's entry point. The environment names the target, since the arguments are libFuzzer's. */
#include <stdlib.h>

#include "tests/fuzz/targets.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const char *target = getenv("FUZZ_TARGET");
    fuzz_one(target ? target : "relay", (Bytes){data, size});
    return 0;
}
