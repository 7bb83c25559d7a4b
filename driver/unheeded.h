/* unheeded.h - warn of options that the command has taken but not acted on. */
#ifndef AMPC_DRIVER_UNHEEDED_H
#define AMPC_DRIVER_UNHEEDED_H

#include "driver/commands/command.h"

/* Call it once the command has done all its work. */
void warn_of_unheeded(const Build *build, const Command *command);

#endif
