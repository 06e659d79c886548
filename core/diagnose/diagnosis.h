/* Rules read the evidence and add findings; a format writes them. All in the render thread. */
#ifndef PROF_DIAGNOSE_DIAGNOSIS_H
#define PROF_DIAGNOSE_DIAGNOSIS_H

#include "diagnose/evidence.h"
#include "render/render.h"

typedef struct prof_diagnosis prof_diagnosis;
typedef struct prof_rule prof_rule;

/* A row of the table in rules.c. */
struct prof_rule {
    const char *name; /* for programs: "compression" */
    unsigned needs;   /* PROF_SOURCE_BITs. Without all of them the rule is listed as not checked. */
    void (*check)(prof_diagnosis *diagnosis, const prof_rule *rule);

    /* What to change, in each server's own directives. NULL where the rule does not apply. */
    const char *nginx;
    const char *httpd;
};

/* Ends with a zeroed row. */
extern const prof_rule prof_rules[];

/* A rule fills the first group and what it can of the second. prof_add_finding copies strings. */
typedef struct {
    const char *what;   /* the subject: "gzip" */
    const char *amount; /* the rest of the sentence: "takes 43% of the CPU, 9.6 ms a request" */

    /*
     * For ranking, from 0 to 1: the share of the requests' time, or of a resource that is running
     * out, that the change would win back.
     */
    double score;
    int64_t value; /* how much, for programs */
    prof_unit unit;
    double share; /* of the whole that `amount` names; 0 if it names none */

    /* The evidence is the profile of `source`, narrowed to the location, unless there is a route.
     */
    prof_source source;
    const char *route; /* below the mount point: "/sched?format=text" */
    const char *query; /* more parameters for the profile, already encoded: "group=activity" */

    const char *server; /* these two are NULL if the finding is of no one location */
    const char *location;
    const char *advice; /* NULL for the rule's */

    /* prof_add_finding sets these. */
    const prof_rule *rule;
    const char *place; /* "site.conf:41", or empty */
    const char *file;  /* the first of those places, in full; or NULL */
    uint32_t line;
    const char *summary; /* "gzip in /catalog/ (site.conf:41) takes 43% of the CPU, ..." */
    const char *url;
} prof_finding;

struct prof_diagnosis {
    prof_evidence evidence;
    const char *base_url; /* "http://localhost/profiler" */

    prof_buffer findings; /* of prof_finding, highest score first */
    const char *verdict;  /* "2 findings.", or why there are none */
    const char *status;   /* for programs: "findings", "partial", "busy", "idle", "healthy" */
    bool is_partial;      /* a rule sets this, with a note, if it could not tell */
    bool is_saturated;    /* the workers have no CPU to spare */
    unsigned cited;       /* a bit for each source whose profile the answer links to */

    /* Owns the strings. Its `notes` say what the answer could not see. */
    prof_profile texts;
    prof_buffer places; /* of prof_place, in `texts` */
};

/* Loads `recordings`, runs every rule and ranks the findings. Free `diagnosis` even on failure. */
bool prof_diagnose(prof_diagnosis *diagnosis, const prof_recordings *recordings,
                   const char *base_url, prof_error *error);
void prof_diagnosis_free(prof_diagnosis *diagnosis);

/* Runs the rules on loaded evidence, and ranks the findings. False when out of memory. */
bool prof_diagnosis_judge(prof_diagnosis *diagnosis);

/* For rules. Running out of memory is sticky, in `texts`. */
void prof_add_finding(prof_diagnosis *diagnosis, const prof_rule *rule, prof_finding finding);
#define prof_diagnosis_printf(diagnosis, ...) prof_profile_printf(&(diagnosis)->texts, __VA_ARGS__)

/* The formats. Each appends to `out`, and returns false when out of memory. */
typedef bool prof_diagnosis_writer(prof_diagnosis *diagnosis, prof_buffer *out);

prof_diagnosis_writer prof_diagnosis_write_text;
prof_diagnosis_writer prof_diagnosis_write_json;
prof_diagnosis_writer prof_diagnosis_write_html;

#endif
