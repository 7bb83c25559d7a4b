/* main.c - the digit classifier on Zephyr's main thread. */
#include "../digits/held_out.h"
#include "digits.h"

#include <zephyr/kernel.h>

enum { OWN_STACK_BYTES = 1024 };

BUILD_ASSERT(CONFIG_MAIN_STACK_SIZE >= DIGITS_STACK_BYTES + OWN_STACK_BYTES, "raise CONFIG_MAIN_STACK_SIZE");

int main(void) {
    static _Alignas(DIGITS_WORKSPACE_ALIGN) unsigned char workspace[DIGITS_WORKSPACE_BYTES];
    static float image[DIGITS_IMAGE_ELEMENTS], probabilities[DIGITS_OUTPUT0_ELEMENTS];
    int right = 0;
    for (const Digit *digit = held_out; digit < held_out + HELD_OUT_COUNT; digit++) {
        for (int i = 0; i < DIGITS_IMAGE_ELEMENTS; i++) image[i] = (float)digit->ink[i] / FULL_INK;
        right += digits_run(image, probabilities, workspace) == DIGITS_OK && probabilities[digit->label] > 0.5F;
    }
    printk("%d of %d held-out digits are right\n", right, HELD_OUT_COUNT);
    return 0;
}
