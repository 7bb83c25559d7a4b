/* float16_sums.c - where float16 sums are on offer. Whether their error will do is left to the measurement. */
#include "amp/float16_sums.h"

/* With less work a product gains too little to be worth any error. */
enum { HOST_MACS = 1 << 17, FIRMWARE_MACS = 1 << 10 };

/* bfloat16 instructions and Winograd's form each gain more, and keep their sums in float32. */
bool gains_from_float16_sums(const Anatomy *anatomy, const Node *call, const Gains *gains) {
    const Part *part = &anatomy->parts[call->index];
    if (!gains->sums_float16 || part->role != ROLE_PRODUCT || !is_weight(call->operands[1])) return false;
    if (gains->multiplies_bfloat16 || (gains->has_winograd && part->suits_winograd)) return false;
    return part->macs >= (gains->counts_bytes ? FIRMWARE_MACS : HOST_MACS);
}

/* Every step rounds, and on average the sum has by then half of its final square. */
double float16_sums_noise(const Anatomy *anatomy, const Node *call) {
    double steps = (double)anatomy->parts[call->index].macs / (double)type_elements(&call->type);
    return format_noise[FORMAT_FLOAT16] * steps / 2;
}
