/* The route table as OpenAPI 3. */
#ifndef PROF_API_OPENAPI_H
#define PROF_API_OPENAPI_H

#include "api/routes.h"

prof_step prof_write_openapi;

#endif
