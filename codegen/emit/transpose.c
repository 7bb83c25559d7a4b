/* transpose.c - each round zips every vector of the first half with its fellow in the second. Write an element's place
 * as the bits of its vector's number and then those of its lane: a round rotates them by one. */
#include "codegen/emit/transpose.h"

#include "codegen/emit/arithmetic.h"

void v_transpose(Emitter *emitter, Value *vectors) {
    int width = width_of(vectors[0]), half = width / 2;
    int *lanes = NEW_ARRAY(emitter->context, int, width);
    for (int round = 1; round < width; round *= 2) {
        const Value *old =
            (const Value *)arena_copy(emitter->context, (const void *)vectors, (size_t)width * sizeof(Value));
        for (int i = 0; i < width; i++) {
            for (int lane = 0; lane < width; lane++) lanes[lane] = lane % 2 * width + i % 2 * half + lane / 2;
            vectors[i] = shuffle(emitter, old[i / 2], old[i / 2 + half], lanes, width);
        }
    }
}
