/* PHP 7.4 to 8.5, not thread-safe, as mod_php runs it. */
#ifndef PROF_SCRIPTS_PHP_PHP_H
#define PROF_SCRIPTS_PHP_PHP_H

#include "scripts/runtime.h"

extern const prof_runtime prof_php_runtime;

#endif
