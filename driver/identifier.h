/* identifier.h - C names for things that a user or a model named freely. */
#ifndef AMPC_DRIVER_IDENTIFIER_H
#define AMPC_DRIVER_IDENTIFIER_H

#include "support/context.h"

#define BANK_PARAMETER "workspace_" /* and then the name of a bank of RAM */

enum { LONGEST_PARAMETER = 48 };

/* Underscores replace the ASCII characters that C does not allow, and one goes before a leading digit. A run of other
 * characters becomes an x followed by its bytes in hexadecimal. */
char *identifier_from(Context *context, const char *text);
char *identifier_upper(Context *context, const char *identifier);

/* Words of lower-case letters and digits with one underscore between them: C and C++ reserve the other uses of
 * underscores. A long name is cut short. */
const char *identifier_words(Context *context, const char *name);

/* Turns the names of tensors into names for the parameters of net_run. They are in lower case, so that none is likely
 * to be one of the application's macros. They differ from every keyword, from every name that the header uses, and from
 * each other. */
void identifiers_make_distinct(Context *context, const char **names, int count);

#endif
