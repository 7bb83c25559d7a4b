/* frontend.h - read a model into a typed graph. Each reader returns NULL after a diagnostic. */
#ifndef AMPC_FRONTEND_FRONTEND_H
#define AMPC_FRONTEND_FRONTEND_H

#include "frontend/bindings.h"

/* context->source.path names the model; ONNX's external data is found beside it. */
Graph *read_relay(Context *context, Bytes text, Bindings *bindings);
Graph *read_relax(Context *context, Bytes text, Bindings *bindings);
Graph *read_onnx(Context *context, Bytes file, Bindings *bindings);
Graph *read_tflite(Context *context, Bytes file, Bindings *bindings);

/* Whether a text starts as TVMScript does, which read_relax reads. */
bool is_tvmscript(Bytes text);

#endif
