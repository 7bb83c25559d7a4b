/* metadata.h - the #[metadata] section: TVM's objects as JSON, which meta[KEY][N] refers to. */
#ifndef AMPC_FRONTEND_RELAY_METADATA_H
#define AMPC_FRONTEND_RELAY_METADATA_H

#include "ir/operator.h"

typedef struct Metadata Metadata;

typedef struct {
    const char *key;
    int64_t index;
    Span span;
} Reference;

/* `json` is all that follows the marker. NULL after a diagnostic. */
Metadata *metadata_read(Context *context, Bytes json, Span marker);

/* In the rest, `metadata` is NULL if the file has no such section. A constant is decoded when first asked for. */
const Tensor *metadata_constant(Context *context, Metadata *metadata, const Reference *reference);
bool metadata_literal(Context *context, const Metadata *metadata, const Reference *reference, Literal *literal);

/* One of the operator's attributes from an attribute object; None if the object leaves it unset. */
bool metadata_attribute(Context *context, const Metadata *metadata, const Reference *reference,
                        const AttributeDefinition *definition, Literal *literal);

#endif
