/* depfile.h - the files that a build read, as a rule for Make and Ninja. */
#ifndef AMPC_DRIVER_DEPFILE_H
#define AMPC_DRIVER_DEPFILE_H

#include "support/context.h"

/* Lists context->files_read. Refuses a path that Make would read as something else. */
bool depfile_print(Context *context, const char *target, Bytes *contents);

#endif
