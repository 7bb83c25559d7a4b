/* bundle.h - the function of a bundle (schedules/bundle.h), which calls those of its members. */
#ifndef AMPC_CODEGEN_EMITTERS_BUNDLE_H
#define AMPC_CODEGEN_EMITTERS_BUNDLE_H

#include "codegen/emitters/emitters.h"
#include "codegen/schedules/bundle.h"

/* All that its emitter may know. Like a kernel's description, it has equal bytes for bundles that can share their code.
 */
typedef struct BundleDescription BundleDescription;

/* `functions` has that of each member. */
const BundleDescription *describe_bundle(Context *context, const ScheduledKernel *whole, const Value *functions,
                                         size_t *bytes);

void emit_bundle(Emitter *emitter, const BundleDescription *description); /* the body of the function just begun */

#endif
