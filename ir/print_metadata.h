/* print_metadata.h - the #[metadata] section that holds a printed graph's constants. */
#ifndef AMPC_IR_PRINT_METADATA_H
#define AMPC_IR_PRINT_METADATA_H

#include "ir/graph.h"
#include "support/text.h"

/* constants[N] becomes meta[relay.Constant][N], rounded to its node's type. */
void print_metadata(Text *text, const Node *const *constants, int count);

#endif
