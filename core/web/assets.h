/* The files under core/web, embedded at build time. Constant C strings. */
#ifndef PROF_WEB_ASSETS_H
#define PROF_WEB_ASSETS_H

extern const char prof_svg_page[];
extern const char prof_svg_style[];
extern const char prof_svg_script[];

extern const char prof_viewer_page[];
extern const char prof_viewer_body[];
extern const char prof_viewer_style[];
extern const char prof_viewer_script[];

extern const char prof_diagnosis_page[];
extern const char prof_diagnosis_style[];
extern const char prof_diagnosis_script[];

extern const char prof_console_markup[];
extern const char prof_console_style[];
extern const char prof_console_script[];

#endif
