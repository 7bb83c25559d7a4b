/* base64.h - standard padded base64, on one line. */
#ifndef AMPC_SUPPORT_BASE64_H
#define AMPC_SUPPORT_BASE64_H

#include "support/text.h"

void base64_encode(Text *text, Bytes data);

/* False, with no diagnostic, if the text is not base64. */
bool base64_decode(Context *context, Bytes text, Bytes *data);

#endif
