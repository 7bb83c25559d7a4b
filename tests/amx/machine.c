/* machine.c - make a machine with AVX-512 and VNNI pass for a Sapphire Rapids, in any program that preloads this
 * library.
 *
 * The instructions that the CPU lacks raise SIGILL, and the handler runs them. The questions that an object asks first,
 * cpuid's leaf 7 and the request for permission, would get true answers. So they are found by their bytes, in the
 * program, in a library that it opens by its full path, and in whatever a JIT makes executable, and changed to raise
 * SIGILL as well. LLVM's name for the host is replaced too, so that ampc builds for AMX by default. On a machine that
 * has AMX, the library does nothing else. */
#include <cpuid.h>
#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "emulator.h"

enum { ESCAPE = 0x0f, TRAPPED_CPUID = 0x0b, TRAPPED_SYSCALL = 0xff }; /* ud2 and ud0 */
enum { VEX = 0xc4, EVEX = 0x62, MAP_0F38 = 2 };
enum { GET_SUPPORTED = 0x1021, REQUEST_PERMISSION = 0x1023, TILE_DATA = 18, SIGNAL_FRAME_BYTES = 11952 };

static bool is_needed;
static atomic_bool is_permitted;

void fault(const char *reason) {
    const char *const parts[] = {"AMX emulator: ", reason, "\n"};
    for (int i = 0; i < 3 && write(STDERR_FILENO, parts[i], strlen(parts[i])) > 0; i++) continue;
    abort();
}

bool has_permission(void) {
    return is_permitted;
}

static void answer_cpuid(greg_t *registers) {
    enum { AMX_BF16_TILE_INT8 = 1 << 22 | 1 << 24 | 1 << 25, AVX_VNNI_AVX512_BF16 = 1 << 4 | 1 << 5 };
    unsigned eax, ebx, ecx, edx, subleaf = (unsigned)registers[REG_RCX];
    __cpuid_count(7, subleaf, eax, ebx, ecx, edx);
    registers[REG_RAX] = eax | (subleaf == 1 ? AVX_VNNI_AVX512_BF16 : 0);
    registers[REG_RBX] = ebx;
    registers[REG_RCX] = ecx;
    registers[REG_RDX] = edx | (subleaf == 0 ? AMX_BF16_TILE_INT8 : 0);
}

/* Linux refuses if a stack for signal handlers has no room for the registers. */
static int answer_request(const greg_t *registers) {
    if (registers[REG_RDI] != REQUEST_PERMISSION || registers[REG_RSI] != TILE_DATA) return -EINVAL;
    stack_t stack;
    if (sigaltstack(NULL, &stack) == 0 && !(stack.ss_flags & SS_DISABLE) && stack.ss_size < SIGNAL_FRAME_BYTES)
        return -ENOSPC;
    is_permitted = true;
    return 0;
}

static int64_t general_register(const greg_t *registers, int number) {
    static const int places[] = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI,
                                 REG_R8,  REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};
    return registers[places[number]];
}

/* Reads what follows the opcode, and returns the next instruction. `upper` has the prefix's bits X and B. */
static const uint8_t *decode_operand(const uint8_t *code, int upper, const greg_t *registers,
                                     Instruction *instruction) {
    enum { WITH_SIB = 4, NO_INDEX = 4, NO_BASE = 5, IN_REGISTER = 3 };
    int mode = *code >> 6, base = *code++ & 7;
    instruction->rm = mode == IN_REGISTER ? base | (instruction->is_evex ? upper : upper & 1) << 3 : -1;
    if (mode == IN_REGISTER) return code;
    if ((instruction->has_sib = base == WITH_SIB)) {
        int index = (*code >> 3 & 7) | (upper & 2) << 2;
        if (index != NO_INDEX) instruction->index = general_register(registers, index) * (1 << (*code >> 6));
        base = *code++ & 7;
    }
    bool has_base = mode || base != NO_BASE;
    int32_t displacement = 0;
    if (mode == 1) {
        int unit = !instruction->is_evex ? 1 : instruction->broadcasts ? 4 : instruction->vector_bytes;
        displacement = (int8_t)*code++ * unit;
    } else if (mode || !has_base) {
        memcpy(&displacement, code, sizeof displacement);
        code += sizeof displacement;
    }
    int64_t start = has_base               ? general_register(registers, base | (upper & 1) << 3)
                    : instruction->has_sib ? 0
                                           : (intptr_t)code;
    instruction->base = (uint8_t *)(start + displacement); /* NOLINT(performance-no-int-to-ptr) */
    return code;
}

/* NULL for any other kind of instruction. Both prefixes store the upper bits of registers' numbers inverted. */
static const uint8_t *decode(const uint8_t *code, const greg_t *registers, Instruction *instruction) {
    bool is_evex = code[0] == EVEX;
    if ((!is_evex && code[0] != VEX) || (code[1] & (is_evex ? 15 : 31)) != MAP_0F38 || code[2] >> 7) return NULL;
    const uint8_t *opcode = code + 3 + is_evex;
    *instruction = (Instruction){.is_evex = is_evex,
                                 .prefix = code[2] & 3,
                                 .opcode = *opcode,
                                 .vector_bytes = 16 << (is_evex ? code[3] >> 5 & 3 : code[2] >> 2 & 1),
                                 .reg = (opcode[1] >> 3 & 7) | (~code[1] >> 4 & 8),
                                 .vvvv = ~code[2] >> 3 & 15};
    if (is_evex) {
        instruction->reg |= ~code[1] & 16;
        instruction->vvvv |= (~code[3] & 8) << 1;
        instruction->broadcasts = code[3] >> 4 & 1;
        instruction->mask = code[3] & 7;
    }
    return decode_operand(opcode + 1, ~code[1] >> 5 & 3, registers, instruction);
}

/* Whether its operand is found from its own address, so that a copy of it would find another. */
static bool is_relative(const uint8_t *code) {
    return (code[code[0] == EVEX ? 5 : 4] & 0xc7) == 5;
}

const uint8_t *run_instruction(const uint8_t *code, const greg_t *registers, uint8_t *frame) {
    enum { FLUSHING = 0x9fc0 }; /* MXCSR with DAZ and FTZ; the frame has the program's own */
    _mm_setcsr(FLUSHING);
    Instruction instruction;
    const uint8_t *next = decode(code, registers, &instruction);
    if (next && (run_tile_instruction(&instruction) || run_vector_instruction(&instruction, frame))) return next;
    char reason[64];
    (void)snprintf(reason, sizeof reason, "unknown instruction %02x %02x %02x %02x %02x", code[0], code[1], code[2],
                   code[3], code[4]);
    fault(reason);
}

static void handle(int number, siginfo_t *information, void *context) {
    mcontext_t *machine = &((ucontext_t *)context)->uc_mcontext;
    greg_t *registers = machine->gregs;
    uint8_t *code = information->si_addr;
    (void)number;
    if (code[0] == ESCAPE && code[1] == TRAPPED_SYSCALL) {
        registers[REG_RAX] = answer_request(registers);
        registers[REG_RIP] += 2;
    } else if (code[0] == ESCAPE && code[1] == TRAPPED_CPUID && (uint32_t)registers[REG_RAX] == 7) {
        answer_cpuid(registers);
        registers[REG_RIP] += 2;
    } else {
        const uint8_t *next = run_instruction(code, registers, (uint8_t *)machine->fpregs);
        registers[REG_RIP] += next - code;
        if (!is_relative(code)) make_shortcut(code, next);
    }
}

/* The code must be writable. */
static void plant_traps(uint8_t *code, size_t size) {
    static const struct {
        const char *bytes;
        size_t count;
        uint8_t last;
    } questions[] = {
        {"\xb8\x07\0\0\0\xb9\0\0\0\0\x0f\xa2", 12, TRAPPED_CPUID},   /* mov $7, %eax; mov $0, %ecx; cpuid */
        {"\xb8\x07\0\0\0\xb9\x01\0\0\0\x0f\xa2", 12, TRAPPED_CPUID}, /* the same with $1 */
        {"\xb8\x9e\0\0\0\x0f\x05", 7, TRAPPED_SYSCALL},              /* mov $SYS_arch_prctl, %eax; syscall */
    };
    for (size_t i = 0; i < sizeof questions / sizeof *questions; i++)
        for (uint8_t *at = code; (at = memmem(at, (size_t)(code + size - at), questions[i].bytes, questions[i].count));)
            at[questions[i].count - 1] = questions[i].last;
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): the C library's are reserved */
int mprotect(void *address, size_t size, int protection) {
    /* Code that stays writable is yet to be written, and QEMU has a gigabyte of it. */
    bool is_finished = (protection & (PROT_EXEC | PROT_WRITE)) == PROT_EXEC;
    if (is_needed && is_finished && syscall(SYS_mprotect, address, size, protection | PROT_WRITE) == 0)
        plant_traps(address, size);
    return (int)syscall(SYS_mprotect, address, size, protection);
}

/* The program's own name is empty. */
static int plant_in_object(struct dl_phdr_info *object, size_t size, void *name) {
    (void)size;
    if (strcmp(object->dlpi_name, name) != 0) return false;
    for (const Elf64_Phdr *segment = object->dlpi_phdr; segment < object->dlpi_phdr + object->dlpi_phnum; segment++) {
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X)) continue;
        uintptr_t start = object->dlpi_addr + segment->p_vaddr, before = start % (uintptr_t)getpagesize();
        /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
        if (mprotect((void *)(start - before), before + segment->p_memsz, PROT_READ | PROT_EXEC))
            fault("cannot change the program's code");
    }
    return true;
}

void *dlopen(const char *file, int mode) {
    void *(*real)(const char *, int) = (void *(*)(const char *, int))dlsym(RTLD_NEXT, "dlopen");
    if (!is_needed || !file || *file != '/') return real(file, mode);
    void *library = real(file, mode);
    if (library) dl_iterate_phdr(plant_in_object, (void *)file);
    return library;
}

__attribute__((constructor)) static void start(void) {
    uint64_t supported = 0;
    if (syscall(SYS_arch_prctl, GET_SUPPORTED, &supported) == 0 && supported >> TILE_DATA & 1) return;
    is_needed = true;
    find_vector_registers();
    sigaction(SIGILL, &(struct sigaction){.sa_sigaction = handle, .sa_flags = SA_SIGINFO}, NULL);
    dl_iterate_phdr(plant_in_object, "");
}

char *LLVMGetHostCPUName(void);     /* NOLINT(readability-identifier-naming) */
char *LLVMGetHostCPUFeatures(void); /* NOLINT(readability-identifier-naming) */

char *LLVMGetHostCPUName(void) {
    return strdup("sapphirerapids");
}

char *LLVMGetHostCPUFeatures(void) {
    return strdup("");
}
