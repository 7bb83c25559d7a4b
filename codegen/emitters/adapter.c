/* adapter.c - C cannot make a call whose number of arguments is a variable, so the call is compiled. A length is passed
 * as if it were a pointer, which every hosted calling convention treats alike. */
#include "codegen/emitters/adapter.h"

#include <string.h>

#include "codegen/emitters/emitters.h"

Compiled *emit_adapter(Context *context, const Target *target, const int *order, int count, bool passes_pool) {
    CodegenOptions *options = NEW(context, CodegenOptions);
    *options = (CodegenOptions){.target = target, .prefix = "adapter"};
    Emitter *emitter = module_create(context, options);
    function_begin(emitter, (Signature){"call", "ppp", .returns_int = true, .exported = true, .runs_anywhere = true});

    Value *arguments = NEW_ARRAY(context, Value, count + 2);
    for (int i = 0; i < count; i++)
        arguments[i] = v_load_pointer(emitter, function_parameter(emitter, 0), v_index(emitter, order[i]));
    for (int i = 1; passes_pool && i <= 2; i++) arguments[count++] = function_parameter(emitter, i);
    char *letters = memset(NEW_ARRAY(context, char, count + 1), 'p', (size_t)count);
    Value callee = function_import(emitter, (Signature){"adapter_callee", letters, .returns_int = true});
    function_return(emitter, function_call(emitter, callee, arguments, count));

    Compiled *compiled = NEW(context, Compiled);
    return module_finish(emitter, compiled) ? compiled : NULL;
}
