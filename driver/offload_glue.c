/* offload_glue.c - the glue is a module that only this file opens, so ampc starts as fast, and at all, without oneDNN.
 * The run path of ampc and of libampc says where it is. It is never closed, since oneDNN leaves threads behind. */
#include "driver/offload_glue.h"

#include <dlfcn.h>

#include "support/diagnostic.h"

static void call_release(void *release) {
    (*(LoadedFunction *)release)();
}

Jit *offload_glue_link(Context *context, Bytes object, const char *prefix) {
    void *glue = dlopen("ampc-dnnl.so", RTLD_NOW | RTLD_LOCAL);
    if (!glue) {
        diagnose_error(context, NOWHERE, "cannot run code that calls oneDNN: %s", dlerror());
        diagnose_note(context, NOWHERE,
                      "that takes oneDNN, and an ampc built from source where its headers were (libdnnl-dev)");
        return NULL;
    }
    JitImport imports[] = {{"ampc_dnnl_init"}, {"ampc_dnnl_run"}, {"ampc_dnnl_release"}};
    for (int i = 0; i < COUNT(imports); i++) imports[i].address = dlsym(glue, imports[i].name);
    Jit *jit = jit_link(context, object, imports, COUNT(imports));
    LoadedFunction initialize = jit ? jit_find(context, jit, arena_format(context, "%s_init", prefix)) : NULL;
    LoadedFunction release = initialize ? jit_find(context, jit, arena_format(context, "%s_release", prefix)) : NULL;
    if (!release) return NULL;
    context_defer(context, call_release, arena_copy(context, &release, sizeof release));
    if (((int (*)(void))initialize)() == 0) return jit;
    diagnose_error(context, NOWHERE, "oneDNN lacks the memory or a primitive for this model on this machine");
    return NULL;
}
