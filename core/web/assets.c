#include "web/assets.h"

/* The assembler looks for the file along the include path. */
#define PART(path) ".incbin \"web/" path "\"\n"

/* Defines a string: its parts, one after another. A page's scripts share one scope. */
#define EMBED(name, parts)                                                                         \
    __asm__(".pushsection .rodata\n"                                                               \
            ".global " #name "\n"                                                                  \
            ".hidden " #name "\n"                                                                  \
            ".balign 16\n" #name ":\n" parts ".byte 0\n"                                           \
            ".type " #name ", %object\n"                                                           \
            ".size " #name ", . - " #name "\n"                                                     \
            ".popsection\n")

/* clang-format off */
EMBED(prof_svg_page, PART("svg/page.svg"));
EMBED(prof_svg_style, PART("svg/style.css"));
EMBED(prof_svg_script,
      PART("common/format.js")
      PART("common/address.js")
      PART("common/integers.js")
      PART("svg/search.js")
      PART("svg/interact.js"));

EMBED(prof_viewer_page, PART("viewer/page.html"));
EMBED(prof_viewer_body, PART("viewer/body.html"));
EMBED(prof_viewer_style, PART("common/theme.css") PART("viewer/style.css"));
EMBED(prof_viewer_script,
      PART("common/dom.js")
      PART("common/format.js")
      PART("common/address.js")
      PART("common/integers.js")
      PART("viewer/profile.js")
      PART("viewer/trunk.js")
      PART("viewer/tree.js")
      PART("viewer/state.js")
      PART("viewer/graph.js")
      PART("viewer/table.js")
      PART("viewer/menus.js")
      PART("viewer/controls.js")
      PART("viewer/main.js"));

EMBED(prof_diagnosis_page, PART("diagnosis/page.html"));
EMBED(prof_diagnosis_style,
      PART("common/theme.css")
      PART("common/findings.css")
      PART("viewer/style.css")
      PART("diagnosis/style.css"));
EMBED(prof_diagnosis_script,
      PART("common/dom.js")
      PART("common/format.js")
      PART("common/findings.js")
      PART("diagnosis/main.js"));

EMBED(prof_console_markup, PART("console/page.html"));
EMBED(prof_console_style,
      PART("common/theme.css")
      PART("common/findings.css")
      PART("console/style.css")
      PART("console/measure.css")
      PART("console/timeline.css"));
EMBED(prof_console_script,
      PART("common/dom.js")
      PART("common/format.js")
      PART("common/findings.js")
      PART("console/api.js")
      PART("console/incidents.js")
      PART("console/time_axis.js")
      PART("console/timeline.js")
      PART("console/capture.js")
      PART("console/running.js")
      PART("console/history.js")
      PART("console/measure.js")
      PART("console/diagnose.js")
      PART("console/latency.js")
      PART("console/sched.js")
      PART("console/counters.js")
      PART("console/workers.js")
      PART("console/host.js")
      PART("console/restart.js")
      PART("console/main.js"));
/* clang-format on */
