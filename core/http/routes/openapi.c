/* /openapi.json: the route table as OpenAPI 3. */
#include <string.h>

#include "base/memory.h"
#include "http/exchange.h"

static prof_json add_schema(prof_json parent, const char *name, const char *type)
{
    prof_json schema = prof_json_object(parent, name);
    prof_json_text(schema, "type", type);
    return schema;
}

static void describe_param(prof_json object, prof_param param)
{
    const prof_param_info *info = &prof_param_table[param];
    prof_json schema = add_schema(object, "schema", "string");

    prof_json_text(object, "name", info->name);
    prof_json_text(object, "in", "query");
    if (info->keyword == NULL) {
        prof_json_printf(object, "description", "%s Accepts %s.", info->meaning, info->accepts);
        return;
    }
    prof_json_text(object, "description", info->meaning);
    prof_json keywords = prof_json_array(schema, "enum");
    for (size_t i = 0; info->keyword(i) != NULL; i++) {
        prof_json_text(keywords, NULL, info->keyword(i));
    }
}

static void add_parameters(prof_json list, const prof_route *route, prof_method method)
{
    const char *argument = strchr(route->path, '{');

    if (argument != NULL) {
        prof_json object = prof_json_object(list, NULL);
        prof_json_printf(object, "name", "%.*s", (int)strcspn(argument + 1, "}"), argument + 1);
        prof_json_text(object, "in", "path");
        prof_json_bool(object, "required", true);
        add_schema(object, "schema", "string");
    }
    for (prof_param param = 0; param < PROF_PARAM_END && method != PROF_DELETE; param++) {
        if (route->params >> param & 1) {
            describe_param(prof_json_object(list, NULL), param);
        }
    }
}

static void add_content(prof_json content, const char *type)
{
    bool is_json = strcmp(type, PROF_TYPE_JSON) == 0;
    prof_json schema = prof_json_object(prof_json_object(content, type), "schema");

    if (!is_json) {
        prof_json_text(schema, "type", "string");
    }
    if (strcmp(type, PROF_TYPE_BINARY) == 0) {
        prof_json_text(schema, "format", "binary");
    }
}

static bool is_first_of_its_type(prof_format format)
{
    for (prof_format earlier = 0; earlier < format; earlier++) {
        if (strcmp(prof_formats[earlier].content_type, prof_formats[format].content_type) == 0) {
            return false;
        }
    }
    return true;
}

static void add_responses(prof_json responses, const prof_route *route, prof_method method)
{
    prof_json success = prof_json_object(responses, "200");
    prof_json content = prof_json_object(success, "content");

    prof_json_text(prof_json_object(responses, "default"), "$ref", "#/components/responses/Error");
    if (method == PROF_DELETE) {
        prof_json_text(success, "description", "Deleted.");
        add_content(content, PROF_TYPE_JSON);
        return;
    }
    prof_json_printf(success, "description", "For %s: %s",
                     route->example_request != NULL ? route->example_request : route->path,
                     route->example_response);
    if (route->content_type != NULL) {
        add_content(content, route->content_type);
        return;
    }
    for (prof_format format = 0; format < PROF_FORMAT_END; format++) {
        if (is_first_of_its_type(format)) {
            add_content(content, prof_formats[format].content_type);
        }
    }
}

static void add_route(prof_json paths, const prof_route *route)
{
    static const struct {
        prof_method method;
        const char *name;
    } operations[] = {{PROF_GET, "get"}, {PROF_POST, "post"}, {PROF_DELETE, "delete"}};
    prof_json path = prof_json_object(paths, route->path);

    for (size_t i = 0; i < PROF_COUNT_OF(operations); i++) {
        if (route->methods & operations[i].method) {
            prof_json operation = prof_json_object(path, operations[i].name);
            prof_json_text(operation, "summary", route->summary);
            add_parameters(prof_json_array(operation, "parameters"), route, operations[i].method);
            add_responses(prof_json_object(operation, "responses"), route, operations[i].method);
        }
    }
}

static void add_error_response(prof_json response)
{
    prof_json content = prof_json_object(response, "content");
    prof_json schema = add_schema(prof_json_object(content, PROF_TYPE_JSON), "schema", "object");
    prof_json properties = prof_json_object(schema, "properties");

    prof_json_text(
        response, "description",
        "What happened and what to do: as JSON where success would be, otherwise as text.");
    add_schema(properties, "error", "string");
    add_schema(properties, "message", "string");
    add_schema(properties, "hint", "string");
    add_content(content, PROF_TYPE_TEXT);
}

static bool write_openapi(prof_exchange *exchange)
{
    prof_json document = prof_json_begin(&exchange->out);

    prof_json_text(document, "openapi", "3.0.3");
    prof_json info = prof_json_object(document, "info");
    prof_json_text(info, "title", "Profiler");
    prof_json_text(info, "version", PROF_VERSION);
    prof_json_text(prof_json_object(prof_json_array(document, "servers"), NULL), "url",
                   prof_buffer_text(&exchange->base_url));

    prof_json paths = prof_json_object(document, "paths");
    for (size_t i = 0; prof_route_at(i) != NULL; i++) {
        add_route(paths, prof_route_at(i));
    }
    prof_json responses = prof_json_object(prof_json_object(document, "components"), "responses");
    add_error_response(prof_json_object(responses, "Error"));
    return prof_respond_json(exchange, document);
}

/* It has thousands of nodes, which take milliseconds. */
static bool openapi(prof_exchange *exchange)
{
    return prof_exchange_offload(exchange, write_openapi);
}

const prof_route prof_openapi_routes[] = {
    {
        .path = "/openapi.json",
        .methods = PROF_GET,
        .handle = openapi,
        .content_type = PROF_TYPE_JSON,
        .is_static = true,
        .summary = "The same as OpenAPI 3.",
        .example_response = "{\"openapi\": \"3.0.3\", \"paths\": {}}",
    },
    {0},
};
