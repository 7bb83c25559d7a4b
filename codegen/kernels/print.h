/* print.h - kernels as loops in pseudocode, for --emit kernels and --emit plan. The text is for people only. */
#ifndef AMPC_CODEGEN_KERNELS_PRINT_H
#define AMPC_CODEGEN_KERNELS_PRINT_H

#include "codegen/kernels/kernel.h"
#include "support/name_table.h"
#include "support/text.h"

void kernels_print(Text *text, const KernelProgram *program);

/* The rest serves the printers of later stages. */

/* Such as "tensor3". Inputs and outputs go by their ports, and the others by the number given. */
const char *buffer_name(Context *context, const Buffer *buffer, int number);
const char *drift_name(Context *context, const Drift *drift); /* of the turn or the extent */

/* Such as "%3 (nn.relu)". */
const char *node_label(Context *context, const Node *node);

/* Such as "turn0", for the outermost repeat. */
const char *turn_name(Context *context, const Region *loop);

/* Text in the making, with the buffers that it has declared. Start with {text, {.context = context}}. */
typedef struct {
    Text *text;
    NameTable names; /* by the buffer's address */
} Listing;

/* Prints a line with the buffer's name, type and origin, unless it has one already. `user` is a kernel that touches
 * it, and the first to do so is the one that makes it. */
void listing_declare(Listing *listing, const Buffer *buffer, const char *name, const Kernel *user);

const char *listing_name(const Listing *listing, const Buffer *buffer); /* NULL unless it was declared */

/* A line for each region around a kernel, from the outermost on. */
void listing_region(const Listing *listing, const Region *region);

/* Its buffers must have been declared. Weights that lie in panels are shown without an index, which is not linear. */
void listing_loops(const Listing *listing, const Kernel *kernel, bool reads_panels);

#endif
