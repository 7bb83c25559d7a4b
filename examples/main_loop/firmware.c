/* firmware.c - check the weights in external flash, test the model, and then classify digits without stalling the loop.
 */
#include "../digits/held_out.h"
#include "../firmware/board.h"
#include "reader.h"

/* From banks.ld. */
extern const char slot_start[], slot_end[];

/* NOLINTBEGIN(cppcoreguidelines-avoid-non-const-global-variables) */
static _Alignas(READER_WORKSPACE_ALIGN) unsigned char dtcm[READER_WORKSPACE_DTCM_BYTES]
    __attribute__((section(".dtcm")));
static _Alignas(READER_WORKSPACE_ALIGN) unsigned char sram[READER_WORKSPACE_SRAM_BYTES];
static uint64_t kernel_ticks[READER_KERNEL_COUNT], last_fed, longest_unfed;
/* NOLINTEND(cppcoreguidelines-avoid-non-const-global-variables) */

void reader_before_kernel(int kernel) {
    kernel_ticks[kernel] -= board_clock();
}

void reader_after_kernel(int kernel) {
    kernel_ticks[kernel] += board_clock();
}

/* This one only notes how long it has had to wait. */
static void feed_watchdog(void) {
    uint64_t now = board_clock();
    if (last_fed && now - last_fed > longest_unfed) longest_unfed = now - last_fed;
    last_fed = now;
}

/* Returns the digit, or -1. */
static int classify(const struct reader_weights *weights, const Digit *digit) {
    float image[READER_IMAGE_ELEMENTS], probabilities[READER_OUTPUT0_ELEMENTS];
    for (int i = 0; i < READER_IMAGE_ELEMENTS; i++) image[i] = (float)digit->ink[i] / FULL_INK;

    struct reader_job job;
    int status = reader_start(&job, image, probabilities, weights, dtcm, sram), best = 0;
    if (status != READER_OK) return -1;
    while ((status = reader_step(&job)) == READER_PENDING) feed_watchdog();

    for (int i = 1; i < READER_OUTPUT0_ELEMENTS; i++)
        if (probabilities[i] > probabilities[best]) best = i;
    return status == READER_OK ? best : -1;
}

static void print_line(const char *before, uint64_t number, const char *after) {
    board_print(before);
    board_print_number(number);
    board_print(after);
}

int main(void) {
    const struct reader_weights *weights;
    float probabilities[READER_OUTPUT0_ELEMENTS];
    int status = reader_check_weights(slot_start, (size_t)(slot_end - slot_start), &weights);
    if (status == READER_OK) status = reader_self_test(probabilities, weights, dtcm, sram);
    if (status != READER_OK) {
        print_line("the model is not fit to run: code ", (uint64_t)status, "\n");
        return 1;
    }

    int right = 0;
    for (int i = 0; i < HELD_OUT_COUNT; i++) right += classify(weights, &held_out[i]) == held_out[i].label;
    print_line("", (uint64_t)right, " of ");
    print_line("", HELD_OUT_COUNT, " held-out digits are right\n");
    print_line("the watchdog waited at most ", longest_unfed, " ticks\n");

    static const char *const names[] = READER_KERNEL_NAMES;
    for (int i = 0; i < READER_KERNEL_COUNT; i++) {
        board_print(names[i]);
        print_line(": ", kernel_ticks[i], " ticks\n");
    }
    return 0;
}
