/* prof_view_keep_frames: the view `frames`. It shortens stacks, and drops no sample. */
#include <string.h>

#include "base/memory.h"
#include "profile/view.h"

const char *const prof_frames_names[PROF_FRAMES_END] = {"all", "script", "native"};

prof_frames_shown prof_frames_kind_of(const prof_function *function)
{
    static const prof_frame native_markers[] = {
        PROF_FRAME_JIT,     PROF_FRAME_JIT_PCRE,       PROF_FRAME_JIT_LUA,
        PROF_FRAME_JIT_PHP, PROF_FRAME_NATIVE_SKIPPED, PROF_FRAME_UNWIND_STOPPED,
    };

    if (function->naming != PROF_NAMED_BY_MARKER) {
        return function->naming == PROF_NAMED_BY_SCRIPT ? PROF_FRAMES_SCRIPT : PROF_FRAMES_NATIVE;
    }
    for (size_t i = 0; i < PROF_COUNT_OF(native_markers); i++) {
        if (strcmp(function->name, prof_marker_name(native_markers[i])) == 0) {
            return PROF_FRAMES_NATIVE;
        }
    }
    return strcmp(function->name, prof_marker_name(PROF_FRAME_SCRIPT_UNREADABLE)) == 0
               ? PROF_FRAMES_SCRIPT
               : PROF_FRAMES_ALL;
}

/* A stack that has only frames of the other kind gets `stand_in` for them. */
static void shorten(prof_profile *profile, prof_sample *sample, const prof_frames_shown *kinds,
                    prof_frames_shown wanted, uint32_t stand_in)
{
    uint32_t sites[PROF_MAX_DEPTH];
    uint32_t depth = 0;
    bool needs_stand_in = true;

    for (uint32_t i = 0; i < sample->depth; i++) {
        needs_stand_in &= kinds[sample->sites[i]] != wanted;
    }
    for (uint32_t i = 0; i < sample->depth; i++) {
        prof_frames_shown own = kinds[sample->sites[i]];

        if (own == wanted || own == PROF_FRAMES_ALL) {
            sites[depth++] = sample->sites[i];
        } else if (needs_stand_in) {
            sites[depth++] = stand_in;
            needs_stand_in = false;
        }
    }
    uint32_t stack = prof_map_put(&profile->stacks, sites, depth * sizeof(*sites), NULL);
    if (stack != PROF_NO_INDEX) {
        sample->sites = prof_map_key(&profile->stacks, stack);
        sample->depth = depth;
    }
}

bool prof_view_keep_frames(prof_profile *profile, prof_frames_shown shown)
{
    bool wants_script = shown == PROF_FRAMES_SCRIPT;

    if (shown == PROF_FRAMES_ALL || (!wants_script && !profile->has_scripts)) {
        return true;
    }
    if (!profile->has_scripts) {
        prof_profile_note(profile, "frames=script found no script frames. /status lists the "
                                   "runtimes that were recognised.");
    }
    uint32_t stand_in =
        prof_profile_add_marker_site(profile, wants_script ? "[native code]" : "[script code]");
    prof_frames_shown *kinds = prof_alloc(profile->sites.count, sizeof(*kinds));
    bool is_ready = kinds != NULL && stand_in != PROF_NO_INDEX;

    for (uint32_t i = 0; is_ready && i < profile->sites.count; i++) {
        kinds[i] = prof_frames_kind_of(prof_site_function(profile, i));
    }
    for (size_t i = 0; is_ready && i < prof_profile_sample_count(profile); i++) {
        shorten(profile, prof_profile_sample(profile, i), kinds, shown, stand_in);
    }
    prof_free(kinds);
    return is_ready && !prof_profile_failed(profile);
}
