/* What the formats from before profile.proto share: format=raw, and Go's text. */
#ifndef PROF_RENDER_LEGACY_H
#define PROF_RENDER_LEGACY_H

#include "profile/profile.h"

/* Returns the address to write for `frame` of `sample`. Frame 0 is the leaf. */
uint64_t prof_legacy_address(const prof_profile *profile, const prof_sample *sample, size_t frame);

/* Appends "@ 0x... 0x..." and a line break. */
void prof_legacy_stack(prof_buffer *out, const prof_profile *profile, const prof_sample *sample);

/* Append a heap profile's first line, and a sample's amounts. */
void prof_legacy_heap_heading(prof_buffer *out, const prof_profile *profile);
void prof_legacy_heap_amounts(prof_buffer *out, const prof_profile *profile,
                              const prof_sample *sample);

/* Appends the profile's notes as comment lines. */
void prof_legacy_notes(prof_buffer *out, const prof_profile *profile);

#endif
