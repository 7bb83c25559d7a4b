/* board.h - all that the firmware needs of a Cortex-M or RV32 board under QEMU, with no C library. */
#ifndef BOARD_H
#define BOARD_H

#include <stdint.h>

/* Called after reset, with the FPU on. Its result is QEMU's exit status. */
int main(void);

/* These reach the host through semihosting. */
void board_print(const char *text);
void board_print_number(uint64_t number);

/* Since reset: SysTick's ticks on Cortex-M, and instructions on RV32. */
uint64_t board_clock(void);

#endif
