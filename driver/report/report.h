/* report.h - the facts about a build that has reached STAGE_CODE. A zero follows each text. */
#ifndef AMPC_DRIVER_REPORT_REPORT_H
#define AMPC_DRIVER_REPORT_REPORT_H

#include "driver/build.h"

Bytes report_json(const Build *build);

/* One page that holds the JSON and draws it. */
Bytes report_html(const Build *build);

/* One line: target, precision, RAM and flash. */
Bytes report_summary(const Build *build);

#endif
