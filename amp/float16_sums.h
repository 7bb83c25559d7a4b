/* float16_sums.h - which products a search may have sum in float16, and what that would cost in accuracy. */
#ifndef AMPC_AMP_FLOAT16_SUMS_H
#define AMPC_AMP_FLOAT16_SUMS_H

#include "amp/space.h"

/* Whether the call is a product by weights that would be faster so. Its weights must also fit the type. */
bool gains_from_float16_sums(const Anatomy *anatomy, const Node *call, const Gains *gains);

/* The squared relative error that the roundings of its sums add, roughly. */
double float16_sums_noise(const Anatomy *anatomy, const Node *call);

#endif
