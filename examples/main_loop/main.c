/* main.c - check the weights in external flash, test the model, and then classify digits without stalling the loop. */
#include "../digits/held_out.h"
#include "../firmware/board.h"
#include "digits.h"

/* From banks.ld. */
extern const char slot_start[], slot_end[];

/* NOLINTBEGIN(cppcoreguidelines-avoid-non-const-global-variables) */
static _Alignas(DIGITS_WORKSPACE_ALIGN) unsigned char dtcm[DIGITS_WORKSPACE_DTCM_BYTES]
    __attribute__((section(".dtcm")));
static _Alignas(DIGITS_WORKSPACE_ALIGN) unsigned char sram[DIGITS_WORKSPACE_SRAM_BYTES];
static uint64_t kernel_ticks[DIGITS_KERNEL_COUNT], last_fed, longest_unfed;
/* NOLINTEND(cppcoreguidelines-avoid-non-const-global-variables) */

void digits_before_kernel(int kernel) {
    kernel_ticks[kernel] -= board_clock();
}

void digits_after_kernel(int kernel) {
    kernel_ticks[kernel] += board_clock();
}

/* This one only notes how long it has had to wait. */
static void feed_watchdog(void) {
    uint64_t now = board_clock();
    if (last_fed && now - last_fed > longest_unfed) longest_unfed = now - last_fed;
    last_fed = now;
}

/* Returns the digit, or -1. */
static int classify(const struct digits_weights *weights, const Digit *digit) {
    float image[DIGITS_IMAGE_ELEMENTS], probabilities[DIGITS_OUTPUT0_ELEMENTS];
    for (int i = 0; i < DIGITS_IMAGE_ELEMENTS; i++) image[i] = (float)digit->ink[i] / FULL_INK;

    struct digits_job job;
    int status = digits_start(&job, image, probabilities, weights, dtcm, sram), best = 0;
    if (status != DIGITS_OK) return -1;
    while ((status = digits_step(&job)) == DIGITS_PENDING) feed_watchdog();

    for (int i = 1; i < DIGITS_OUTPUT0_ELEMENTS; i++)
        if (probabilities[i] > probabilities[best]) best = i;
    return status == DIGITS_OK ? best : -1;
}

static void print_line(const char *before, uint64_t number, const char *after) {
    board_print(before);
    board_print_number(number);
    board_print(after);
}

int main(void) {
    const struct digits_weights *weights;
    float probabilities[DIGITS_OUTPUT0_ELEMENTS];
    int status = digits_check_weights(slot_start, (size_t)(slot_end - slot_start), &weights);
    if (status == DIGITS_OK) status = digits_self_test(probabilities, weights, dtcm, sram);
    if (status != DIGITS_OK) {
        print_line("the model is not fit to run: code ", (uint64_t)status, "\n");
        return 1;
    }

    int right = 0;
    for (int i = 0; i < HELD_OUT_COUNT; i++) right += classify(weights, &held_out[i]) == held_out[i].label;
    print_line("", (uint64_t)right, " of ");
    print_line("", HELD_OUT_COUNT, " held-out digits are right\n");
    print_line("the watchdog waited at most ", longest_unfed, " ticks\n");

    static const char *const names[] = DIGITS_KERNEL_NAMES;
    for (int i = 0; i < DIGITS_KERNEL_COUNT; i++) {
        board_print(names[i]);
        print_line(": ", kernel_ticks[i], " ticks\n");
    }
    return 0;
}
