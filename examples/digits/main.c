/* main.c - classify held-out handwritten digits with the compiled network, on a host or on bare metal.
 *     ampc digits.ir --weights digits.safetensors -o digits.o && cc main.c digits.o -o digits */
#include "digits.h"
#include "held_out.h"

#include <stdio.h>
#include <stdlib.h>

enum { CLASSES = 10, SHOWN = 4, LEAST_PERCENT_RIGHT = 97 };

/* The likeliest digit, or -1 if the network refused its arguments. */
static int classify(const Digit *digit) {
    static _Alignas(DIGITS_WORKSPACE_ALIGN) unsigned char workspace[DIGITS_WORKSPACE_BYTES];
    float image[SIDE * SIDE], probabilities[CLASSES];
    for (int i = 0; i < SIDE * SIDE; i++) image[i] = (float)digit->ink[i] / FULL_INK;
    if (digits_run(image, probabilities, workspace) != 0) return -1;

    int best = 0;
    for (int i = 1; i < CLASSES; i++)
        if (probabilities[i] > probabilities[best]) best = i;
    return best;
}

/* Draws the first digits side by side, each above what the network reads in it. */
static void show_first_digits(void) {
    static const char shades[FULL_INK + 2] = "   ...:::+++#####";
    for (int row = 0; row < SIDE; row++) {
        for (int i = 0; i < SHOWN; i++)
            for (int column = 0; column < 2 * SIDE; column++) putchar(shades[held_out[i].ink[row * SIDE + column / 2]]);
        putchar('\n');
    }
    for (int i = 0; i < SHOWN; i++) printf("%*d%*s", SIDE, classify(&held_out[i]), SIDE, "");
    putchar('\n');
}

int main(void) {
    show_first_digits();
    int right = 0;
    for (int i = 0; i < HELD_OUT_COUNT; i++) right += classify(&held_out[i]) == held_out[i].label;
    printf("%d of %d held-out digits are right\n", right, HELD_OUT_COUNT);
    return 100 * right >= LEAST_PERCENT_RIGHT * HELD_OUT_COUNT ? EXIT_SUCCESS : EXIT_FAILURE;
}
