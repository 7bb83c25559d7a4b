/* panel_copy.h - the maps that schedules/repack.c makes, where their vectors have to be rearranged. */
#ifndef AMPC_CODEGEN_EMITTERS_PANEL_COPY_H
#define AMPC_CODEGEN_EMITTERS_PANEL_COPY_H

#include "codegen/emitters/emitters.h"

/* Copies the last PANEL_AXES axes of a map for which is_panel_copy holds. */
void emit_panel_copy(Cursor cursor);

#endif
