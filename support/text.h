/* text.h - a growing string in the context's memory. Start with {.context = context}. */
#ifndef AMPC_SUPPORT_TEXT_H
#define AMPC_SUPPORT_TEXT_H

#include "support/context.h"

typedef struct {
    Context *context;
    char *data; /* ends in a zero once anything has been added */
    size_t size, capacity;
} Text;

void text_append(Text *text, const void *data, size_t size);
void text_format(Text *text, const char *format, ...) PRINTF_LIKE(2, 3);
Bytes text_bytes(const Text *text);

#endif
