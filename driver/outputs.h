/* outputs.h - the files that a command writes. */
#ifndef AMPC_DRIVER_OUTPUTS_H
#define AMPC_DRIVER_OUTPUTS_H

#include "driver/commands/command.h"

/* Before any work: refuses two outputs with one path. */
bool outputs_check(Context *context, const Command *command, const Options *options);

/* Writes the output and whichever of the header, report and depfile are due: all of them, or none. Never replaces a
 * file that the build read, or one that is plainly no earlier output (see overwrite.c). */
bool outputs_write(const Build *build, const Command *command, Bytes output);

#endif
