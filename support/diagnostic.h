/* diagnostic.h - errors, warnings and notes, recorded in the context and never printed by the library. */
#ifndef AMPC_SUPPORT_DIAGNOSTIC_H
#define AMPC_SUPPORT_DIAGNOSTIC_H

#include "support/context.h"

/* A place in the model: bytes of its text, or for a binary model the name of a node. */
typedef struct {
    size_t begin, end;
    int line; /* from 1; 0 if there is no place in the text */
    const char *name;
} Span;

#define NOWHERE ((Span){0})              /* ampc: error: ... */
#define WHOLE_MODEL ((Span){.name = ""}) /* net.onnx: error: ... */

typedef enum { SEVERITY_NOTE, SEVERITY_WARNING, SEVERITY_ERROR } Severity;

typedef struct Diagnostic {
    Severity severity;
    Span span;
    const char *message;
    struct Diagnostic *next;
} Diagnostic;

/* Errors and notes return false, so that a failing function can end with either. */
bool diagnose_error(Context *context, Span at, const char *format, ...) PRINTF_LIKE(3, 4);
bool diagnose_note(Context *context, Span at, const char *format, ...) PRINTF_LIKE(3, 4);
void diagnose_warning(Context *context, Span at, const char *format, ...) PRINTF_LIKE(3, 4);

/* Copies a child's diagnostics, before the child is destroyed. */
void diagnostics_adopt(Context *context, const Context *child);

/* In bytes, from 1; 0 if the span has no line. */
int span_column(const Context *context, Span span);

/* `net.ir:3:8: error: ...`, then the source line (a window of a long one) and a caret. Ends in a newline. */
const char *diagnostic_render(Context *context, const Diagnostic *diagnostic);

/* Finds the "did you mean": start with {.wrong = word}, offer each candidate, then read `best`, which stays NULL
 * if none was close. */
typedef struct {
    const char *wrong, *best;
    int distance;
} Suggestion;

void suggestion_offer(Suggestion *suggestion, const char *candidate);

#endif
