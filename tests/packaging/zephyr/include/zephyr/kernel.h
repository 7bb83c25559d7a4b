/* kernel.h - what the example uses of Zephyr's. */
#ifndef ZEPHYR_KERNEL_H
#define ZEPHYR_KERNEL_H

#include "board.h"

#define BUILD_ASSERT _Static_assert

/* It knows only formats with two of %d. */
static inline void printk(const char *format, int first, int second) {
    for (int numbers = 0; *format; format++) {
        if (*format != '%') {
            board_print((char[]){*format, 0});
            continue;
        }
        board_print_number((uint64_t)(numbers++ ? second : first));
        format++;
    }
}

#endif
