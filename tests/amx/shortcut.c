/* shortcut.c - a signal takes microseconds, so an instruction that has raised one is replaced by a jump to a piece of
 * code that saves the registers as a signal would, and calls the emulator. */
#include <stddef.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/single_threaded.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "emulator.h"

enum { JUMP = 0xe9, JUMP_BYTES = 5, RED_ZONE = 128, PAGE = 4096, POOL_BYTES = 1 << 20, REACH = 1 << 30 };

typedef struct {
    uint8_t calling[11], returning[21];
    void (*enter)(void);
    const uint8_t *next;
    uint8_t instruction[16];
} Shortcut;

static const Shortcut blank = {"\x48\x8d\x64\x24\x80\xff\x15\x15\0\0\0", /* lea -128(%rsp), %rsp; call *enter(%rip) */
                               "\x48\x8d\xa4\x24\x80\0\0\0\xff\x25\x0f\0\0", /* lea 128(%rsp), %rsp; jmp *next(%rip) */
                               NULL,
                               NULL,
                               {0}};

/* The general registers are pushed so that they lie in a signal's order. Above them are the flags and the caller. */
__attribute__((visibility("hidden"))) void enter_shortcut(void);
__asm__(".pushsection .text\nenter_shortcut: pushfq\n"
        ".irp name, rsp, rcx, rax, rdx, rbx, rbp, rsi, rdi, r15, r14, r13, r12, r11, r10, r9, r8\npush %\\name\n.endr\n"
        "mov %rsp, %rbx\nsub $3072, %rsp\nand $-64, %rsp\n"
        ".irp byte, 512, 520, 528, 536, 544, 552, 560, 568\nmovq $0, \\byte(%rsp)\n.endr\n"
        "mov $0xe7, %eax\nxor %edx, %edx\nxsave (%rsp)\n"
        "mov %rbx, %rdi\nmov %rsp, %rsi\nmov 136(%rbx), %rdx\ncall take_shortcut\n"
        "mov $0xe7, %eax\nxor %edx, %edx\nxrstor (%rsp)\nmov %rbx, %rsp\n"
        ".irp name, r8, r9, r10, r11, r12, r13, r14, r15, rdi, rsi, rbp, rbx, rdx, rax, rcx\npop %\\name\n.endr\n"
        "add $8, %rsp\npopfq\nret\n.popsection");

__attribute__((used)) static void take_shortcut(greg_t *registers, uint8_t *frame, const uint8_t *caller) {
    registers[REG_RSP] += 2 * (greg_t)sizeof(greg_t) + RED_ZONE;
    run_instruction(caller - offsetof(Shortcut, returning) + offsetof(Shortcut, instruction), registers, frame);
}

static bool reaches(const uint8_t *code, const Shortcut *shortcut) {
    return (uintptr_t)shortcut - (uintptr_t)code + REACH < 2 * (uintptr_t)REACH;
}

void make_shortcut(uint8_t *code, const uint8_t *next) {
    static Shortcut *free_one, *pool_end;
    if (!__libc_single_threaded) return; /* another thread might run half a jump */
    uint8_t *page = code - (uintptr_t)code % PAGE;
    if (free_one == pool_end || !reaches(code, free_one)) {
        Shortcut *pool =
            mmap(page - REACH / 2, POOL_BYTES, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (pool == MAP_FAILED) return;
        free_one = pool;
        pool_end = pool + POOL_BYTES / sizeof *pool;
    }
    if (!reaches(code, free_one) || syscall(SYS_mprotect, page, next - page, PROT_READ | PROT_WRITE | PROT_EXEC))
        return;
    Shortcut *shortcut = free_one++;
    *shortcut = blank;
    shortcut->enter = enter_shortcut;
    shortcut->next = next;
    memcpy(shortcut->instruction, code, (size_t)(next - code));
    int32_t distance = (int32_t)((uintptr_t)shortcut - (uintptr_t)(code + JUMP_BYTES));
    code[0] = JUMP;
    memcpy(code + 1, &distance, sizeof distance);
    syscall(SYS_mprotect, page, next - page, PROT_READ | PROT_EXEC);
}
