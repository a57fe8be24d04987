#include "http/message.h"

/* RFC 9112 3.2.2: the authority in an absolute target overrides Host. */
static bool split_absolute_target(Request *request) {
    Text rest = request->target;
    if (!text_like_any(text_cut(&rest, ':'), "http https") || !text_starts(rest, TEXT("//")))
        return false;
    rest = text_after(rest, 2);
    Text path = rest;
    request->host = text_cut(&rest, '/');
    path = text_after(path, request->host.size);
    request->target = path.size ? path : TEXT("/");
    return request->host.size > 0;
}

int request_check(Request *request) {
    if (request->target.size > TARGET_SIZE_MAX)
        return 414;
    if (request_is(request, "CONNECT"))
        return 501;
    if (fields_have(&request->fields, FIELD_EXPECT) &&
        !text_like(fields_get(&request->fields, FIELD_EXPECT), TEXT("100-continue")))
        return 417;
    bool asks_about_server =
        text_equal(request->target, TEXT("*")) && request_is(request, "OPTIONS");
    if (!text_starts(request->target, TEXT("/")) && !asks_about_server &&
        !split_absolute_target(request))
        return 400;
    unsigned char is_clean = 1;
    for (size_t i = 0; i < request->target.size; i++) {
        unsigned char c = (unsigned char)request->target.at[i];
        is_clean &= (c > ' ') & (c < 0x7f) & (c != '#');
    }
    Text name;
    int port;
    return is_clean && request->host.size <= HOST_SIZE_MAX &&
                   host_split(request->host, &name, &port)
               ? 0
               : 400;
}

bool method_is_safe(Text method) {
    return text_like_any(method, "GET HEAD OPTIONS TRACE QUERY PROPFIND REPORT SEARCH");
}

bool method_is_idempotent(Text method) {
    return method_is_safe(method) || text_like_any(method, "PUT DELETE");
}

#define PHRASE(status, phrase) \
    case status: \
        return TEXT(phrase)

Text status_phrase(int status) {
    switch (status) {
        PHRASE(100, "Continue");
        PHRASE(101, "Switching Protocols");
        PHRASE(102, "Processing");
        PHRASE(103, "Early Hints");
        PHRASE(200, "OK");
        PHRASE(201, "Created");
        PHRASE(202, "Accepted");
        PHRASE(203, "Non-Authoritative Information");
        PHRASE(204, "No Content");
        PHRASE(205, "Reset Content");
        PHRASE(206, "Partial Content");
        PHRASE(207, "Multi-Status");
        PHRASE(300, "Multiple Choices");
        PHRASE(301, "Moved Permanently");
        PHRASE(302, "Found");
        PHRASE(303, "See Other");
        PHRASE(304, "Not Modified");
        PHRASE(307, "Temporary Redirect");
        PHRASE(308, "Permanent Redirect");
        PHRASE(400, "Bad Request");
        PHRASE(401, "Unauthorized");
        PHRASE(402, "Payment Required");
        PHRASE(403, "Forbidden");
        PHRASE(404, "Not Found");
        PHRASE(405, "Method Not Allowed");
        PHRASE(406, "Not Acceptable");
        PHRASE(407, "Proxy Authentication Required");
        PHRASE(408, "Request Timeout");
        PHRASE(409, "Conflict");
        PHRASE(410, "Gone");
        PHRASE(411, "Length Required");
        PHRASE(412, "Precondition Failed");
        PHRASE(413, "Content Too Large");
        PHRASE(414, "URI Too Long");
        PHRASE(415, "Unsupported Media Type");
        PHRASE(416, "Range Not Satisfiable");
        PHRASE(417, "Expectation Failed");
        PHRASE(421, "Misdirected Request");
        PHRASE(422, "Unprocessable Content");
        PHRASE(426, "Upgrade Required");
        PHRASE(428, "Precondition Required");
        PHRASE(429, "Too Many Requests");
        PHRASE(431, "Request Header Fields Too Large");
        PHRASE(451, "Unavailable For Legal Reasons");
        PHRASE(500, "Internal Server Error");
        PHRASE(501, "Not Implemented");
        PHRASE(502, "Bad Gateway");
        PHRASE(503, "Service Unavailable");
        PHRASE(504, "Gateway Timeout");
        PHRASE(505, "HTTP Version Not Supported");
        PHRASE(511, "Network Authentication Required");
    default:
        return TEXT("");
    }
}

bool request_hops_left(const Request *request, int64_t *hops) {
    return (request_is(request, "OPTIONS") || request_is(request, "TRACE")) &&
           text_to_number(fields_get_named(&request->fields, TEXT("max-forwards")), hops);
}
