/* loader.c - runs, under Linux, a program for macOS or Windows that imports nothing:
 *     loader IMAGE ENTRY_OFFSET FEATURE_BYTE
 * The image's file must be laid out as its memory is. Its entry point takes the contents of x.bin and fills those of
 * y.bin. The stack grows as Windows's does, by one page at a time, and all the bytes that tell of the CPU are the given
 * one. */
#define _GNU_SOURCE
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#if defined(WINDOWS) && defined(__x86_64__)
#define CONVENTION __attribute__((ms_abi))
#else
#define CONVENTION
#endif

enum { PAGE = 4096, ROOM = 1 << 22, FIRST_PAGES = 3, SHARED_PAGE = 0x7ffe0000, SKIPPED_A_PAGE = 100 };

static float x[1 << 12], y[1 << 12];
static char *entry, *guard, signal_stack[1 << 16];
static int status;

static void grow(int signal, siginfo_t *fault, void *context) {
    (void)signal, (void)context;
    if ((char *)fault->si_addr < guard || (char *)fault->si_addr >= guard + PAGE) _exit(SKIPPED_A_PAGE);
    mprotect(guard, PAGE, PROT_READ | PROT_WRITE);
    guard -= PAGE;
}

static void call(void) {
    status = ((int(CONVENTION *)(float *, float *))(size_t)entry)(x, y);
}

static char *map(void *address, size_t bytes, int access) {
    return mmap(address, bytes, access, MAP_PRIVATE | MAP_ANONYMOUS | (address ? MAP_FIXED : 0), -1, 0);
}

int main(int count, char **words) {
    char *image = map(NULL, ROOM, PROT_READ | PROT_WRITE | PROT_EXEC), *stack = map(NULL, ROOM, PROT_NONE);
    if (count != 4 || !fread(image, 1, ROOM, fopen(words[1], "rb")) || !fread(x, 1, sizeof x, fopen("x.bin", "rb")))
        return EXIT_FAILURE;
    entry = image + strtol(words[2], NULL, 0);
    memset(map((void *)SHARED_PAGE, PAGE, PROT_READ | PROT_WRITE), (int)strtol(words[3], NULL, 0), PAGE);

    guard = stack + ROOM - (FIRST_PAGES + 1) * PAGE;
    mprotect(guard + PAGE, FIRST_PAGES * PAGE, PROT_READ | PROT_WRITE);
    sigaltstack(&(stack_t){.ss_sp = signal_stack, .ss_size = sizeof signal_stack}, NULL);
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = grow, .sa_flags = SA_SIGINFO | SA_ONSTACK}, NULL);
    ucontext_t here, there;
    getcontext(&there);
    there.uc_stack = (stack_t){.ss_sp = stack, .ss_size = ROOM};
    there.uc_link = &here;
    makecontext(&there, call, 0);
    swapcontext(&here, &there);
    return fwrite(y, sizeof y, 1, fopen("y.bin", "wb")) == 1 ? status : EXIT_FAILURE;
}
