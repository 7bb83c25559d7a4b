/* instance.h - the AmpcModel of ampc.h. */
#ifndef AMPC_DRIVER_INSTANCE_H
#define AMPC_DRIVER_INSTANCE_H

#include "driver/build.h"

/* Loads what the build compiled. The model keeps nothing of the build: all its memory is in `home`, a context without a
 * parent, which ampc_model_destroy destroys. NULL after a diagnostic in `home`. */
AmpcModel *instance_create(Context *home, const Build *build);

#endif
