/* main.c - the digit classifier as firmware: no C library, no heap, and memory that is known when it is built. */
#include "../digits/held_out.h"
#include "board.h"
#include "digits.h"

enum { LEAST_PERCENT_RIGHT = 97 };

/* With --narrow-io the image and the probabilities are float16. Positive ones are in the order of their bits. */
static int is_read_right(const Digit *digit) {
    static _Alignas(DIGITS_WORKSPACE_ALIGN) unsigned char workspace[DIGITS_WORKSPACE_BYTES];
    uint16_t image[DIGITS_IMAGE_ELEMENTS], probabilities[DIGITS_OUTPUT0_ELEMENTS];
    for (int i = 0; i < DIGITS_IMAGE_ELEMENTS; i++) image[i] = digits_float_to_fp16((float)digit->ink[i] / FULL_INK);
    if (digits_run(image, probabilities, workspace) != DIGITS_OK) return 0;
    for (int i = 0; i < DIGITS_OUTPUT0_ELEMENTS; i++)
        if (probabilities[i] > probabilities[digit->label]) return 0;
    return 1;
}

static void print_count(uint64_t count, const char *what) {
    board_print_number(count);
    board_print(what);
}

int main(void) {
    int right = 0;
    for (int i = 0; i < HELD_OUT_COUNT; i++) right += is_read_right(&held_out[i]);
    print_count(right, " of ");
    print_count(HELD_OUT_COUNT, " held-out digits are right, in ");
    print_count(DIGITS_WORKSPACE_BYTES, " bytes of workspace and ");
    print_count(DIGITS_STACK_BYTES, " of stack\n");
    return 100 * right < LEAST_PERCENT_RIGHT * HELD_OUT_COUNT;
}
