/* board.c - start-up, a clock and a console. In a product, the vendor's start-up code takes this file's place. */
#include "board.h"

enum { SEMIHOSTING_PRINT = 0x04, SEMIHOSTING_EXIT = 0x20, APPLICATION_EXIT = 0x20026, FAULT_STATUS = 99 };

/* From firmware.ld. */
extern const char data_image[], data_start[], data_end[], zeroed_end[], stack_top[];

void reset(void);
static void semihost(uint32_t operation, const void *argument);

static void stop(int status) {
    const uint32_t reason[] = {APPLICATION_EXIT, (uint32_t)status};
    semihost(SEMIHOSTING_EXIT, reason);
}

__attribute__((used, aligned(4))) static void fault(void) {
    board_print("fault\n");
    stop(FAULT_STATUS);
}

__attribute__((used)) static void run(void) {
    volatile char *at = (volatile char *)data_start; /* or the loops would become calls to memcpy and memset */
    for (const char *from = data_image; at < data_end;) *at++ = *from++;
    while (at < zeroed_end) *at++ = 0;
    stop(main());
}

void board_print(const char *text) {
    semihost(SEMIHOSTING_PRINT, text);
}

void board_print_number(uint64_t number) {
    if (number >= 10) board_print_number(number / 10);
    const char digit[] = {(char)('0' + number % 10), '\0'};
    board_print(digit);
}

#if defined(__arm__)

#define SYSTICK_CONTROL (*(volatile uint32_t *)0xE000E010)
#define SYSTICK_RELOAD (*(volatile uint32_t *)0xE000E014)
#define SYSTICK_VALUE (*(volatile uint32_t *)0xE000E018)
#define COPROCESSOR_ACCESS (*(volatile uint32_t *)0xE000ED88)
enum { SYSTICK_PERIOD = 1 << 24, SYSTICK_RUN_AND_INTERRUPT = 7, FPU_FULL_ACCESS = 0xF << 20 };

static volatile uint32_t periods; /* NOLINT(cppcoreguidelines-avoid-non-const-global-variables) */

static void count_period(void) {
    periods++;
}

__attribute__((used, section(".start"))) static const struct {
    const char *stack;
    void (*handlers[15])(void);
} vectors = {stack_top, {reset, fault, fault, [14] = count_period}};

void reset(void) {
#ifdef __ARM_FP
    COPROCESSOR_ACCESS |= FPU_FULL_ACCESS;
    __asm__ volatile("dsb\n isb" ::: "memory");
#endif
    SYSTICK_RELOAD = SYSTICK_PERIOD - 1;
    SYSTICK_VALUE = 0;
    SYSTICK_CONTROL = SYSTICK_RUN_AND_INTERRUPT;
    run();
}

static void semihost(uint32_t operation, const void *argument) {
    register uint32_t first __asm__("r0") = operation;
    register const void *second __asm__("r1") = argument;
    __asm__ volatile("bkpt 0xAB" : "+r"(first) : "r"(second) : "memory");
}

uint64_t board_clock(void) {
    for (;;) {
        uint32_t before = periods, ticks = -SYSTICK_VALUE % SYSTICK_PERIOD;
        if (before == periods) return (uint64_t)before * SYSTICK_PERIOD + ticks;
    }
}

#elif defined(__riscv)

__attribute__((naked, section(".start"))) void reset(void) {
    __asm__("la sp, stack_top\n"
            "la t0, fault\n csrw mtvec, t0\n"
            "li t0, 1 << 13\n csrs mstatus, t0\n" /* turns the FPU on */
            "j run");
}

/* The debugger knows the request by the two idle instructions around the breakpoint, uncompressed and on one page. */
static void semihost(uint32_t operation, const void *argument) {
    register uint32_t first __asm__("a0") = operation;
    register const void *second __asm__("a1") = argument;
    __asm__ volatile(".balign 16\n .option push\n .option norvc\n"
                     "slli zero, zero, 31\n ebreak\n srai zero, zero, 7\n .option pop"
                     : "+r"(first)
                     : "r"(second)
                     : "memory");
}

uint64_t board_clock(void) {
    for (;;) {
        uint32_t high, low, again;
        __asm__ volatile("csrr %0, minstreth\n csrr %1, minstret\n csrr %2, minstreth"
                         : "=r"(high), "=r"(low), "=r"(again));
        if (high == again) return (uint64_t)high << 32 | low;
    }
}

#endif
