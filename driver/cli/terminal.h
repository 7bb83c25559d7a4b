/* terminal.h - everything that the command prints. */
#ifndef AMPC_DRIVER_CLI_TERMINAL_H
#define AMPC_DRIVER_CLI_TERMINAL_H

#include "driver/ampc.h"

void print_help(void);

/* Prints the diagnostics of the call that gave this status, and returns it. */
AmpcStatus print_diagnostics(const Ampc *ampc, AmpcStatus status);

/* An AmpcProgress, whose `user` points at an int: the percentage shown, at first -1. */
void print_progress(void *user, const char *activity, long long done, long long total);

#endif
