/* firmware_main.c - run a model on a board, and print the ticks and the stack that it took, then its outputs' bytes.
 * firmware.py writes call.h, whose call_model() passes it the buffers, and buffers.bin, their first contents. */
#include "board.h"
#include "call.h"

#define PAINT 0xA5C3A5C3U

__asm__(".pushsection .data\n .balign 16\n buffers: .incbin \"buffers.bin\"\n .popsection");

/* Paints the stack, calls the model, and finds the deepest word that has changed. */
__attribute__((noinline)) static int stack_used(unsigned char *buffers, void *workspace) {
    volatile uint32_t *top;
#ifdef __riscv
    __asm__ volatile("mv %0, sp" : "=r"(top));
#else
    __asm__ volatile("cpsid i\n mov %0, sp" : "=r"(top)); /* an interrupt would add its own frame */
#endif
    int words = NET_STACK_BYTES / 4 + 256;
    for (int i = 1; i <= words; i++) top[-i] = PAINT;
    call_model(buffers, workspace);
    while (words > 0 && top[-words] == PAINT) words--;
    return 4 * words;
}

static void print_number(uint64_t number) {
    board_print_number(number);
    board_print(" ");
}

int main(void) {
    static _Alignas(NET_WORKSPACE_ALIGN) unsigned char workspace[NET_WORKSPACE_BYTES];
    extern unsigned char buffers[]; /* NOLINT(cppcoreguidelines-avoid-non-const-global-variables) */
    uint64_t start = board_clock();
    int status = call_model(buffers, workspace);
    print_number(board_clock() - start);
    print_number(stack_used(buffers, workspace));
    for (int i = OUTPUTS_START; i < OUTPUTS_END; i++) print_number(buffers[i]);
    return status;
}
