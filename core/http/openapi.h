/* The route table as OpenAPI 3. */
#ifndef PROF_HTTP_OPENAPI_H
#define PROF_HTTP_OPENAPI_H

#include "http/routes.h"

prof_http_handler prof_write_openapi;

#endif
