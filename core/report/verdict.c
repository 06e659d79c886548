/*
 * A pass is a change below `max` by more than sampling explains. A fail is as far above it, and
 * also beyond what an unchanged server shows on a busy machine. All is in logarithms of the ratio,
 * where errors are symmetric and variances add.
 */
#include "report/verdict.h"

#include <math.h>

#include "profile/margin.h"
#include "profile/summary.h"
#include "render/quantity.h"

/* 95% on one side. */
#define SAMPLING_ERRORS 1.645

/*
 * Neighbours, caches, clock speed and batching move CPU per request between equal runs. This is the
 * deviation in a run of one second, as measured on two cores at a load of ten.
 */
#define MACHINE_DEVIATION 0.2

/* With fewer, the profiler's own requests and those in flight at each end would decide. */
#define FEWEST_REQUESTS 20

/* A busier server handles more events at each wake-up, which makes each request cheaper. */
#define SIMILAR_LOAD 1.5

typedef struct {
    double total;
    double requests;
    double sampling; /* these two are variances */
    double others;
} side;

/* The base has been scaled to the same duration, which its variances must undo. */
static side measure(const prof_profile *profile, const prof_summary *summary, bool is_base)
{
    double weight = is_base ? profile->noise.before : profile->noise.after;
    double scale = is_base ? profile->base_scale : 1;
    side sum = {.total = fmax(weight, (double)(is_base ? summary->base_total : summary->total))};

    sum.sampling = weight / sum.total;
    sum.others =
        MACHINE_DEVIATION * MACHINE_DEVIATION * scale * PROF_SECOND / (double)profile->duration_ns;
    for (size_t i = 0; i < PROF_ITEM_COUNT(&summary->locations, prof_label_total); i++) {
        const prof_label_total *row = &PROF_ITEMS(&summary->locations, prof_label_total)[i];
        double requests = (double)(is_base ? row->base_requests : row->requests);
        double share = (double)(is_base ? row->base_total : row->total) / sum.total;

        /* A few dear requests may happen to be more in one run, or dearer. */
        sum.others += requests > 0 ? share * share * scale / requests : 0;
        sum.requests += requests;
    }
    return sum;
}

static const char *percent(prof_profile *profile, double change)
{
    return prof_profile_text(profile, prof_growth_of(1, 1 + change).text);
}

static void explain(prof_profile *profile, const prof_verdict *verdict)
{
    prof_profile_note(
        profile,
        "Verdict: %s. CPU per request went from %s to %s: %s. For max=%g%%, this much "
        "recording passes up to %s and fails from %s.",
        prof_outcome_name(verdict->outcome), prof_time_of(llround(verdict->before)).text,
        prof_time_of(llround(verdict->after)).text,
        percent(profile, verdict->after / verdict->before - 1), 100 * verdict->max,
        percent(profile, verdict->passes_up_to), percent(profile, verdict->fails_from));
}

static void decide(prof_profile *profile, side after, side before)
{
    prof_verdict *verdict = &profile->verdict;
    double sampling = after.sampling + before.sampling;
    double doubt = SAMPLING_ERRORS * sqrt(sampling);
    double unchanged = PROF_MARGIN_ERRORS * sqrt(sampling + after.others + before.others);
    double load = after.requests / before.requests;

    verdict->after = after.total / after.requests;
    verdict->before = before.total / before.requests;
    verdict->passes_up_to = expm1(log1p(verdict->max) - doubt);
    verdict->fails_from = expm1(fmin(fmax(log1p(verdict->max) + doubt, unchanged), 20));

    double change = verdict->after / verdict->before - 1;
    verdict->outcome = change <= verdict->passes_up_to ? PROF_OUTCOME_PASS
                       : change >= verdict->fails_from ? PROF_OUTCOME_FAIL
                                                       : PROF_OUTCOME_RECORD_LONGER;
    if (fabs(log(load)) > log(SIMILAR_LOAD)) {
        prof_profile_note(profile,
                          "Requests came at %.2g times the base's rate, and load changes what each "
                          "one costs.",
                          load);
    }
    explain(profile, verdict);
}

bool prof_judge(prof_profile *profile, const prof_view *view, double max)
{
    prof_summary summary;
    bool summed = prof_summary_build(&summary, profile, view);
    side after = measure(profile, &summary, false);
    side before = measure(profile, &summary, true);
    double base_requests = before.requests / profile->base_scale;

    profile->verdict = (prof_verdict){.outcome = PROF_OUTCOME_RECORD_LONGER, .max = max};
    if (!(fmin(after.requests, base_requests) >= FEWEST_REQUESTS)) {
        prof_profile_note(profile,
                          "Verdict: record longer, and under load. There are %.0f requests, and "
                          "%.0f in the base; each needs %d.",
                          after.requests, profile->base_scale > 0 ? base_requests : 0,
                          FEWEST_REQUESTS);
    } else if (before.requests < FEWEST_REQUESTS) {
        prof_profile_note(profile, "Verdict: record longer, for about as long as the base.");
    } else {
        decide(profile, after, before);
    }
    prof_summary_free(&summary);
    return summed && !prof_profile_failed(profile);
}
